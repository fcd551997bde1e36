"""DRN files, against a naive reading of their text and against Storm where it is installed."""

import gzip
import pickle
import random
import re
import subprocess
import sys
import warnings
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bellmark as bm
from bellmark.formats.drn import reader, scan, writer
from bellmark.formats.source import Source
from bellmark.model.draft import Draft

EXAMPLE = Path(__file__).parents[2] / "examples" / "delivery.drn"
TEXT = EXAMPLE.read_text()
# For each state and action: the outcomes, the time and the energy.
DELIVERY = {
    0: {"radio": ([(0, 0.1), (1, 0.2), (2, 0.7)], 1, 4), "wire": ([(1, 1)], 3, 0.5)},
    1: {"retry": ([(2, 2 / 3), (3, 1 / 3)], 2, 1)},
    2: {"stay": ([(2, 1)], 0, 0)},
    3: {"stay": ([(3, 1)], 0, 0)},
}


def contents(mdp):
    return {
        state: {
            action: (
                [outcome[:2] for outcome in mdp.outcomes(state, action)],
                *(reward[mdp.pair(state, action)] for reward in mdp.rewards.values()),
            )
            for action in mdp.actions(state)
        }
        for state in mdp.states
    }


def labelled(mdp):
    return {label: np.flatnonzero(flags).tolist() for label, flags in mdp.labels.items()}


def assert_is_delivery(mdp):
    assert contents(mdp) == DELIVERY
    assert labelled(mdp) == {"done": [2, 3], "delivered": [2], "gave up": [3]}
    assert (list(mdp.start), mdp.reward_names) == ([1, 0, 0, 0], ("time", "energy"))


@pytest.fixture
def read(tmp_path):
    def read(text, name="m.drn", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return bm.read(tmp_path / name, **options)

    return read


def small(body, states=1, rewards="", kind="MDP"):
    return f"@type: {kind}\n@reward_models\n{rewards}\n@nr_states\n{states}\n@model\n{body}"


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        TEXT.rstrip(),
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        TEXT.replace("\n", " \n\n  // a remark\n"),
        TEXT.replace("\t", "  ").replace(" : ", ":").replace(", ", ","),
        TEXT.replace("@nr_choices\n5\n", "").replace("@parameters\n\n", ""),
        TEXT.replace("1/3", "$0").replace(
            "@reward_models", "@placeholders\n$0 : 1/3\n@reward_models"
        ),
        TEXT.replace("0.7", "7E-1").replace("0.5", "+.5"),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        gzip.compress(TEXT.encode(), mtime=0),
    ],
    ids=range(12),
)
def test_spellings(read, text):
    assert_is_delivery(read(text))


def test_a_file_scanned_in_several_calls(read, monkeypatch):
    monkeypatch.setattr(scan, "_LINES_A_CALL", 3)
    assert_is_delivery(read(TEXT))


def test_one_of_several_rewards_must_be_chosen(tmp_path):
    mdp = bm.read(EXAMPLE, minimize=True)
    for refused in mdp.require_reward, lambda: bm.write(mdp, tmp_path / "m.csv"):
        with pytest.raises(bm.ModelError, match=r"'time', 'energy'.*with_reward.*--reward"):
            refused()
    with pytest.raises(bm.ModelError, match="Did you mean 'energy'"):
        mdp.with_reward("enrgy")
    values = [bm.solve(mdp.with_reward(n), bm.Discounted(0.5)).start_value for n in mdp.rewards]
    assert values == pytest.approx([1.2 / 0.95, 1.0])
    with pytest.warns(bm.LossyWrite, match=r"labels are left out.*other than 'time'.*\('energy'\)"):
        bm.write(mdp.with_reward("time"), tmp_path / "m.csv")
    assert bm.read(tmp_path / "m.csv").outcomes(0, "wire")[0].reward == 3


@pytest.mark.parametrize("chosen", [None, "energy"])
@pytest.mark.parametrize("way", ["pickle", "draft", "npz", "drn", "drn.gz"])
def test_labels_and_rewards_survive(tmp_path, way, chosen):
    mdp = bm.read(EXAMPLE, minimize=True)
    mdp = mdp.with_reward(chosen) if chosen else mdp
    if way == "pickle":
        again = pickle.loads(pickle.dumps(mdp))
    elif way == "draft":
        again = Source(Draft.of(mdp), True, mdp.start).build(
            minimize=None, start=None, normalize=False
        )
    else:
        with warnings.catch_warnings(action="error"):
            bm.write(mdp, tmp_path / f"m.{way}")
        again = bm.read(tmp_path / f"m.{way}")
    assert_is_delivery(again)
    assert (again.minimize, again.reward_name) == (True, chosen)
    assert np.array_equal(again.pair_reward, mdp.pair_reward)
    assert not any(a.flags.writeable for a in [*again.labels.values(), *again.rewards.values()])


def test_the_second_archive_version_still_opens():
    mdp = bm.read(Path(__file__).with_name("version_2.npz"))
    assert_is_delivery(mdp)
    assert mdp.reward_name == "time"


def test_an_unavailable_action_leaves_every_reward(read):
    text = "// Bellmark objective: minimize energy\n" + TEXT.replace("[0, 4]", "[0, inf]")
    assert contents(read(text)) == DELIVERY | {0: {"wire": DELIVERY[0]["wire"]}}


@pytest.mark.parametrize(
    ("header", "brackets", "expected"),
    [
        ("", "", {}),
        ("a ", "", {"a": [0]}),
        (" ", "[2]", {"rew0": [2]}),
        ("", "[2]", {"rew0": [2]}),
        (" a ", "[2, 3]", {"rew0": [2], "a": [3]}),
        ("a  ", "[2, 3]", {"a": [2], "rew1": [3]}),
        ("  a\tb", "[2, 3]", {"a": [2], "b": [3]}),
    ],
)
def test_reward_names(read, header, brackets, expected):
    mdp = read(small(f"state 0\naction 0 {brackets}\n0 : 1\n", rewards=header))
    assert {name: list(reward) for name, reward in mdp.rewards.items()} == expected


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("1 0", (1, 0)),
        ("__NOLABEL__ __NOLABEL__", (0, 1)),
        ("go __NOLABEL__ go é 007", ("go", "1", "go#2", "é", "007")),
        ("a a a#1", ("a", "a#1", "a#1#2")),
        ("0 0", ("0", "0#1")),
    ],
)
def test_action_names(read, written, expected):
    body = "state 0\n" + "".join(f"action {name}\n0 : 1\n" for name in written.split())
    assert read(small(body)).actions(0) == expected


def test_a_chain_with_and_without_action_lines(read):
    body = "state 0 [2] init\n1 : 1\nstate 1 [3] init\naction 0 [1]\n0 : 1\n"
    mdp = read(small(body, 2, "r", "DTMC"))
    assert contents(mdp) == {0: {0: ([(1, 1)], 2)}, 1: {0: ([(0, 1)], 4)}}
    assert list(mdp.start) == [0.5, 0.5]


def test_numbers_are_rounded_correctly(read):
    rng = random.Random(0)
    words = [
        f"{rng.getrandbits(rng.randint(1, 90))}e{rng.randint(-340, 270)}" for _ in range(40_000)
    ]
    for extra in "9007199254740993", f"{10**40 + 1}/{3 * 10**39}":
        body = "state 0\n" + "".join(f"action __NOLABEL__ [{w}]\n0 : 1\n" for w in [*words, extra])
        assert list(read(small(body)).pair_reward) == [float(Fraction(w)) for w in [*words, extra]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("MDP", "CTMC", "line 2: the type 'CTMC' is a continuous-time chain"),
        ("MDP", "POMDP", "line 2: .* partially observable"),
        ("MDP", "DTMC", "line 17: state 0 of a DTMC has a second action"),
        ("@type: MDP\n", "", "line 10: the header has no @type"),
        ("MDP", "MDP\n@value_type: double-interval", "line 3: .* 'double-interval'"),
        ("@parameters\n", "@parameters\np q", "line 4: the model has the parameters 'p q'"),
        ("@nr_choices", "@nr_states", "line 9: '@nr_states' stands twice"),
        ("@nr_choices", "@choices", "line 9: '@choices' is no DRN keyword"),
        ("@type: MDP", "state,action", "line 2: 'state,action' does not belong in a DRN header"),
        ("\n4\n", "\n1000000000000\n", "line 8: @nr_states is '1000000000000'"),
        ("\n4\n", "\n2000000000\n", "line 28: the file ends after 4 of the 2,000,000,000 states"),
        ("\n4\n", "\n3\n", "line 26: there are more states than the 3"),
        ("\n5\n", "\n4\n", "line 27: there are more actions than the 4"),
        ("time energy", "a b c", "line 6: 3 rewards are named, but the brackets below hold 2"),
        ("time energy", "a a", "line 6: two rewards have the same name"),
        ("// A", "// Bellmark objective: minimize cash\n//", "line 1: .* no reward 'cash'"),
        ("// A", "// Bellmark objective: least\n//", "line 1: give 'minimize' or 'maximize'"),
        ("state 0 [1, 0] init\n", "", "line 12: the model must begin with 'state 0'"),
        ("state 1", "state 2", "line 19: state 2 stands where state 1 should"),
        ("\taction retry [1, 1]\n", "", "line 20: this transition has no action"),
        ("\t\t1 : 1\n", "", "line 17: this action has no transitions"),
        ("1 : 1", "4 : 1", "line 18: there is no state 4"),
        ("1 : 1", "99999999999999999999 : 1", "line 18: cannot read"),
        ("0.7", "0,7", "line 16: '0,7' is not a number"),
        ("0.7", "1/0", "line 16: '1/0' is not a number"),
        ("0.7", "[0.6, 0.8]", r"line 16: '\[0.6, 0.8\]' is not a number"),
        ("0.7", "0.6", "lines 14-16: the probabilities of state 0, action 'radio' sum to 0.9"),
        ("[0, 4]", "[0, 1_0]", "line 13: '1_0' is not a number"),
        ("[0, 4]", "[0, nan]", "lines 14-16: state 0, action 'radio' has nan for .* 'energy'"),
        ("[0, 4]", "[4]", "line 13: the brackets hold 1 rewards, but earlier ones hold 2"),
        ("[0, 4]", "[0, 4", "line 13: cannot read 'action radio"),
        ("radio [", "[", "line 13: cannot read"),
        ("radio [0, 4]", "radio[0,4]", "line 13: cannot read"),
        ("[1, 0] init", "init [1, 0]", r"line 12: '\[1,' is not a label"),
        ('up"', "up", "line 26: '\"gave' is not a label"),
    ],
)
def test_faults_name_their_line(read, old, new, message):
    with pytest.raises(bm.ModelError, match=f"m.drn, {message}"):
        read(TEXT.replace(old, new, 1))


def test_too_many_labels(read, monkeypatch):
    monkeypatch.setattr(reader, "MOST_TABLE_BYTES", 100)
    with pytest.raises(bm.ModelError, match="has 34 labels"):
        read(TEXT.replace("init", "init " + " ".join(f"l{n}" for n in range(30))))


@pytest.mark.parametrize("text", [TEXT, TEXT.replace("@nr_choices\n5\n", "")], ids=["new", "old"])
def test_every_cut_is_refused_with_a_line(read, text):
    for whole in text.rstrip().encode(), gzip.compress(text.encode()):
        for length in range(2, len(whole)):
            with pytest.raises(bm.ModelError, match=r"lines? \d"):
                read(whole[:length])


def naive(text):
    """What a file that Bellmark accepts must mean: each pair's targets and probabilities."""
    pairs = []
    for line in text.partition("@model")[2].split("\n")[1:]:
        words = re.sub("[\0- ]", " ", line).replace(":", " : ").split() or [""]
        if words[0] == "action":
            pairs.append([])
        elif words[0].isdigit() and (chance := Fraction("".join(words[2:]))):
            pairs[-1].append((int(words[0]), pytest.approx(float(chance), rel=1e-5)))
    return pairs


def test_damage_is_refused_or_read_as_written(read):
    rng, accepted = random.Random(0), 0
    pieces = [*'\n\t :[],/"0139-.e@$\r\0é', "state ", "action ", "//", "", "", "9" * 30]
    for _ in range(1500):
        text = TEXT
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(pieces) + text[at + rng.choice([0, 1, 1, 8]) :]
        try:
            mdp = read(text)
        except bm.ModelError:
            continue
        accepted += 1
        assert [pair[0] for state in contents(mdp).values() for pair in state.values()] == naive(
            text
        )
    assert accepted > 100


def test_reading_needs_no_polars():
    code = f"import sys, bellmark; bellmark.read({str(EXAMPLE)!r}); print('polars' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


@pytest.mark.parametrize("name", ["consensus2_K16", "firewire_d3", "zeroconf_N1000_K2"])
def test_storms_own_files(reference, tmp_path, name):
    path = reference / "qvbs" / f"{name}.drn.gz"
    mdp, text = bm.read(path), gzip.decompress(path.read_bytes()).decode()
    targets, chances = zip(*re.findall(r"(\d+) : (\S+)", text), strict=True)
    assert mdp.next_state.tolist() == list(map(int, targets))
    assert np.allclose(mdp.rows.probability, list(map(float, chances)), rtol=1e-14, atol=0)
    for label, flags in mdp.labels.items():
        assert flags.sum() == len(re.findall(rf" {label}\b", text))
    bm.write(mdp, tmp_path / "m.drn")
    again = bm.read(tmp_path / "m.drn")
    assert all(map(np.array_equal, again.rows, mdp.rows, strict=False))
    assert all(np.array_equal(again.rewards[name], mdp.rewards[name]) for name in mdp.rewards)
    assert labelled(again) == labelled(mdp)


def awkward():
    """Terminal states, terminated outcomes, odd names, a repeated next state, an uneven start."""
    table = {
        "a\nb": [("go on", (1, 2), 0.25, 1), ("go on", "a\nb", 0.5, 2), ("go on", (1, 2), 0.25, 5)],
        (1, 2): [
            ((0, 1), "a\nb", 0.5, 3, True),
            ((0, 1), "end", 0.5, 3),
            ("[x]", (1, 2), 1, 2, True),
        ],
    }
    mdp = bm.from_function(table.get, {"a\nb": 0.25, (1, 2): 0.75})
    return mdp.with_labels({"my goal": ["a\nb"], "none": [], 'a"b': ["end"], "init": ["end"]})


def test_what_is_lost_is_said(tmp_path):
    with pytest.warns(bm.LossyWrite) as caught:
        bm.write(awkward(), tmp_path / "m.drn")
    assert caught[0].filename == __file__
    for loss in "numbered", "'go_on'", "self-loop", "absorbing", "expectation", "'none'":
        assert loss in str(caught[0].message)
    again = bm.read(tmp_path / "m.drn")
    assert labelled(again) == {"my goal": [0, 4], "deadlock": [2, 3, 4]}
    assert list(again.start) == [0.25, 0.75, 0, 0, 0]
    assert "state 1 init\n//[(1, 2)]\n" in (tmp_path / "m.drn").read_text()


outcome = st.tuples(
    st.sampled_from(["a", "a b", "a_b", 3]),
    st.integers(0, 4),
    st.integers(1, 3),
    st.integers(-3, 3),
    st.booleans(),
)


@pytest.mark.filterwarnings("ignore::bellmark.LossyWrite")
@given(
    st.lists(st.lists(outcome, max_size=5), min_size=5, max_size=5).filter(lambda t: t[0]),
    st.booleans(),
)
def test_values_survive_writing(tmp_path, monkeypatch, table, minimize):
    monkeypatch.setattr(writer, "_STATES_A_BLOCK", 2)
    mdp = bm.from_function(table.__getitem__, 0, minimize=minimize, normalize=True)
    mdp = mdp.with_labels({"goal": [mdp.states[-1]]})
    bm.write(mdp, tmp_path / "m.drn")
    for criterion in bm.Discounted(0.5), bm.Reach("goal"):
        before, after = (bm.solve(m, criterion) for m in (mdp, bm.read(tmp_path / "m.drn")))
        assert after.values[: len(mdp.states)] == pytest.approx(before.values, rel=1e-5, abs=1e-9)
        assert after.start_value == pytest.approx(before.start_value, rel=1e-5, abs=1e-9)


@pytest.mark.filterwarnings("ignore::bellmark.LossyWrite")
@pytest.mark.parametrize("model", ["awkward", "delivery", "machine", "Taxi-v4", "FrozenLake-v1"])
def test_storm_reads_what_is_written(tmp_path, model):
    stormpy = pytest.importorskip("stormpy")
    mdp = {
        "awkward": awkward,
        "delivery": lambda: bm.read(EXAMPLE).with_reward("energy"),
        "machine": lambda: bm.read(EXAMPLE.with_name("machine.csv")),
    }.get(model, lambda: bm.from_gymnasium(model))()
    bm.write(mdp, tmp_path / "m.drn")
    theirs = stormpy.build_model_from_drn(str(tmp_path / "m.drn"))
    sense, name = ("min", "cost") if mdp.minimize else ("max", mdp.reward_name or "reward")
    query = stormpy.parse_property(f'R{{"{name}"}}{sense}=? [C<=30]')
    values = stormpy.model_checking(theirs, query).get_finite_value_vector()
    assert values[: len(mdp.states)] == pytest.approx(bm.solve(mdp, bm.Horizon(30)).values)
    assert list(theirs.initial_states) == np.flatnonzero(mdp.start).tolist()


@pytest.mark.filterwarnings("error")
def test_an_uneven_start_survives(tmp_path):
    mdp = bm.read(EXAMPLE).with_start({0: 1 / 3, 1: 1e-20, 3: 2 / 3})
    bm.write(mdp, tmp_path / "m.drn")
    assert list(bm.read(tmp_path / "m.drn").start) == list(mdp.start)


@pytest.mark.parametrize("start", ["1:1", "0:0.5", "0:0.5 1:0.5", "9:1", "0:nan", "x", ""])
def test_a_start_that_disagrees_with_the_labels_is_refused(read, start):
    with pytest.raises(bm.ModelError, match="line 1: give STATE:PROBABILITY"):
        read(f"// Bellmark start: {start}\n{TEXT}")


def test_utf_16_without_a_mark(read):
    assert contents(read(TEXT.encode("utf-16-le"))) == contents(read(TEXT))
