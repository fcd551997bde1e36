"""Tables as people save them, and tables that are wrong."""

import bz2
import datetime
import gzip
import io
import json
import lzma
import re
from compression import zstd
from pathlib import Path

import openpyxl
import pandas as pd
import polars as pl
import pytest

import bellmark as bm
from bellmark.formats import text

HEADER = "state,action,next_state,probability,cost\n"
CLEAN = HEADER + "neuf,run,neuf,0.75,0\nneuf,run,usé,0.25,0\nusé,fix,neuf,1,1234.5\n"
ROWS = [
    ("neuf", "run", "neuf", 0.75, 0),
    ("neuf", "run", "usé", 0.25, 0),
    ("usé", "fix", "neuf", 1, 1234.5),
]
TITLES = HEADER.strip().split(",")


def rows_of(mdp):
    return [
        (state, action, *outcome[:3])
        for state in mdp.states
        for action in mdp.actions(state)
        for outcome in mdp.outcomes(state, action)
    ]


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content, name="m.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return bm.read(name, **options)

    return read


def problems(read, *arguments, **options):
    with pytest.raises(bm.ModelError) as caught:
        read(*arguments, **options)
    return caught.value.problems


SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "big-endian utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "xz": lzma.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "zstd": zstd.compress(CLEAN.encode()),
    "wide digits": CLEAN.replace("0.75", "\uff10\uff0e\uff17\uff15"),
    "cp1252": CLEAN.encode("cp1252"),
    "split accent": CLEAN.replace("é", "e\u0301", 1),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "gzip": gzip.compress(CLEAN.encode()),
    "headers": CLEAN.replace(HEADER, " STATE,Action,Next State,Probability ,Cost (€)\n"),
    "title": 'Machine, "old" plant\n\nsep=,\n' + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,,\n"),
    "extra column": "".join(f"x,{line}\n" for line in CLEAN.splitlines()),
    "trailing commas": HEADER + CLEAN.removeprefix(HEADER).replace("\n", ",\n"),
    "padded": CLEAN.replace(",", " , "),
    "padded quotes": re.sub("(run|fix)", r' "\1"', CLEAN),
    "quoted decimal commas": re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "percent and fraction": CLEAN.replace("0.75", "75%").replace("0.25", "1/4"),
    "thousands": CLEAN.replace("1234.5", '"$1,234.50"'),
    "reversed": "".join(",".join(line.split(",")[::-1]) + "\n" for line in CLEAN.splitlines()),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_saved_form_reads_like_the_clean_table(read, form):
    mdp = read(SAVED[form])
    assert rows_of(mdp) == ROWS
    assert mdp.minimize


@pytest.mark.parametrize(
    ("cell", "other", "number"),
    [
        ("12.3%", "0", 0.123),
        ("1/3", "0", 1 / 3),
        ("-1 1/2", "0", -1.5),
        ("\u22122,5", "0", -2.5),
        ("(35)", "0", -35),
        ("1\u00a0234,5 €", "0", 1234.5),
        ("1.234.567", "0", 1234567),
        ("1,5E-03", "0", 0.0015),
        ("0,333", "0", 0.333),
        ("1,250", "0,5", 1.25),
        ("1,250", "0.5", 1250),
        ("1.250", "0,5", 1250),
        ("1.250", "0.5", 1.25),
    ],
)
def test_numbers(read, cell, other, number):
    mdp = read(HEADER.replace(",", ";") + f"a;x;b;1;{cell}\nb;x;a;1;{other}\n")
    assert mdp.pair_reward[0] == number


@pytest.mark.parametrize(("separator", "cell"), [(";", "1.000"), ("\t", "1,000"), (",", '"1,000"')])
def test_an_unsettled_mark_is_not_guessed(read, separator, cell):
    (problem,) = problems(read, (HEADER + "a,x,a,1,").replace(",", separator) + cell)
    assert "line 2" in problem
    assert "decimals or thousands. Write 1000 or" in problem


@pytest.mark.parametrize(
    ("first", "second", "states"),
    [
        ("10", "-2", [-2, 10]),
        ("3.0", "1", [1, 3]),
        ("007", "7", ["007", "7"]),
        ("1.10", "1.1", ["1.10", "1.1"]),
        ("NA", "null", ["NA", "null"]),
        ("+1", "1", ["+1", "1"]),
        ("9" * 20, "1", ["9" * 20, "1"]),
    ],
)
def test_names(read, first, second, states):
    assert list(read(HEADER + f"{first},x,{second},1,0\n").states) == states


def test_a_padded_number_far_down_is_still_a_name(read):
    mdp = read(HEADER + "".join(f"{n},x,0,1,0\n" for n in range(5000)) + "007,x,7,1,0\n")
    assert (len(mdp.states), mdp.states[7], mdp.states[-1]) == (5001, "7", "007")


def test_rows_may_come_in_any_order(read):
    mdp = read(HEADER + "b,y,z,0.5,1\na,x,b,1,2\nb,x,a,1,3\nb,y,a,0.5,4\n")
    assert list(mdp.states) == ["b", "a", "z"]
    assert rows_of(mdp) == [
        ("b", "y", "z", 0.5, 1),
        ("b", "y", "a", 0.5, 4),
        ("b", "x", "a", 1, 3),
        ("a", "x", "b", 1, 2),
    ]


def test_terminated_column(read):
    mdp = read(HEADER.strip() + ",Terminated\na,x,a,0.5,1,TRUE\na,x,a,0.25,1,0\na,x,a,0.25,1,\n")
    assert [outcome.terminated for outcome in mdp.outcomes("a", "x")] == [True, False, False]


@pytest.mark.parametrize(("top", "shift"), [("", 0), ("A title\n\n", 2)])
def test_every_problem_is_listed_once_with_its_real_line(read, top, shift):
    body = (
        '"two\nlines",x,a,1,0\n\na,x,a,half,0\na,x,b,0.5,\nb,x,a,0.3,1\nb,x,b,0.4,1\nc,x,,1,NaN\n'
    )
    found = problems(read, top + HEADER + body)
    assert [problem.partition(". ")[0] for problem in found] == [
        f"m.csv, line {9 + shift}: the next_state of state 'c', action 'x' is blank",
        f"m.csv, line {5 + shift}: the probability of state 'a', action 'x' is 'half'",
        f"m.csv, line {6 + shift}: the cost of state 'a', action 'x' is blank",
        f"m.csv, line {9 + shift}: the cost of state 'c', action 'x' is 'NaN'",
        f"m.csv, lines {7 + shift}-{8 + shift}: the probabilities of state 'b', action 'x' "
        "sum to 0.7, not 1",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "m.csv is empty"),
        (HEADER, "no rows below its header"),
        (HEADER + "a,x,a,0,7,1\na,x,b,0.3,1\n", "line 2: 'a,x,a,0,7,1' has 6 cells.*decimal comma"),
        (HEADER.strip() + ",note\na,x,a,1,2,5,\n", "line 2: .* has 7 cells"),
        (HEADER + "a,x,a,1,1\nb,x,a,1", "line 3: .*cut short"),
        (HEADER + 'a,x,a,1,1\nb,"x,a,1,1\n', "line 3: a quote is left open"),
        (HEADER + "a,x,a,03-Jan,1\n", "date of a fraction"),
        (HEADER + "a,x,a,1,#DIV/0!\n", "'#DIV/0!'. Give a number"),
        (HEADER + "a,x,a,1,1/0\n", "'1/0'. Give a number"),
        (HEADER + "a,x,a,-1,0\n", "line 2: .* the probability -1"),
        (HEADER + ",x,a,1,0\n", "line 2: the state beside action 'x' is blank"),
        (HEADER.strip() + ",reward\na,x,a,1,1,1\n", "both a 'reward' and a 'cost'"),
        (HEADER.strip() + ",State\na,x,a,1,1,b\n", "columns 1 and 6 are both called 'state'"),
        (HEADER.strip() + ",terminal\na,x,a,1,1,1\n", "but there is 'terminal'"),
        (HEADER.strip() + ",terminated\na,x,a,1,1,2\n", "is '2'. Write true or false"),
        (CLEAN.replace("probability", "prob"), "no column 'probability', but there is 'prob'"),
        (gzip.compress(CLEAN.encode())[:-9], "damaged or incomplete gzip"),
        (bytes(range(128, 256)) * 9 + b"!", "is not text"),
        (bytes(64) + CLEAN.encode()[50:], "is not text"),
        (b"PK\x03\x04" + bytes(30), "not text, but a zip file"),
        ("(" * 60_000 + "\n" + HEADER[6:], "no column 'state'"),
    ],
)
def test_a_wrong_table_is_refused(read, content, message):
    assert re.search(message, problems(read, content)[0])


@pytest.mark.parametrize("name", ["m.xlsx", "m.parquet", "m.json", "m.npz"])
def test_a_file_of_another_format_is_refused(read, name):
    assert problems(read, CLEAN, name)[0].startswith(name)


def test_options_override_the_table(read):
    mdp = read(HEADER + "a,x,b,3,1\na,x,a,1,1\n", minimize=False, start="b", normalize=True)
    assert (mdp.minimize, list(mdp.start)) == (False, [0, 1])
    assert list(mdp.rows.probability) == [0.75, 0.25]


@pytest.fixture
def workbook(tmp_path):
    def workbook(**sheets):
        book = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "m.xlsx")
        return tmp_path / "m.xlsx"

    return workbook


def test_a_workbook_with_notes_and_a_title(workbook):
    path = workbook(notes=[["Read me"]], model=[[], ["Title"], [], TITLES, ROWS[0], [], *ROWS[1:]])
    assert rows_of(bm.read(path)) == ROWS


def test_a_workbook_keeps_its_digits_and_whole_names(workbook):
    rows = [TITLES, [3.0, 0, "1", "1/4", 1e-12], [3, 0, 3, "0,75", 1.234]]
    assert rows_of(bm.read(workbook(m=rows))) == [(3, 0, 1, 0.25, 1e-12), (3, 0, 3, 0.75, 1.234)]


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        (datetime.date(2024, 1, 3), "date of a fraction"),
        ("#DIV/0!", "shows an error"),
        (True, "is 'true'"),
        ("1.250", "decimals or thousands"),
    ],
)
def test_a_bad_cell_in_a_workbook(workbook, cell, message):
    with pytest.raises(bm.ModelError, match=f"sheet 'm', row 4: the cost of .*{message}"):
        bm.read(workbook(m=[[], TITLES, ["a", "x", "a", 0.5, 0.5], ["a", "x", "a", 0.5, cell]]))


def test_one_of_several_sheets_must_be_chosen(workbook):
    path = workbook(old=[TITLES, ROWS[2]], new=[TITLES, *ROWS])
    with pytest.raises(bm.ModelError, match="sheets 'old', 'new'"):
        bm.read(path)
    assert rows_of(bm.read(path, sheet="new")) == ROWS


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(ROWS, columns=TITLES),
        pd.DataFrame(ROWS, columns=TITLES).convert_dtypes().astype({"state": "category"}),
        pd.DataFrame(ROWS, columns=TITLES).set_index(["state", "action"]),
        pl.DataFrame(ROWS, TITLES, orient="row"),
        pl.DataFrame(ROWS, TITLES, orient="row").cast({"state": pl.Categorical}).lazy(),
    ],
)
def test_frames(frame):
    assert rows_of(bm.from_frame(frame)) == ROWS


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    ("state", "next_state", "states"),
    [
        ([(0, 1), (0, 0)], [(0, 0), (2, 2)], [(0, 1), (0, 0), (2, 2)]),
        ([3.0, 1.0], [1, 3], [1, 3]),
        ([0.5, 1.0], [1.0, 0.5], [0.5, 1]),
        ([2, 1], ["1", "done"], ["2", "1", "done"]),
        (["2", "1"], ["1", "2"], ["2", "1"]),
    ],
)
def test_names_in_frames(make, state, next_state, states):
    columns = {"state": state, "action": [0, 0], "next_state": next_state}
    mdp = bm.from_frame(make(columns | {"probability": [1, 1], "reward": [0, 0]}))
    assert repr(list(mdp.states)) == repr(states)


def test_a_missing_value_in_a_frame():
    frame = pd.DataFrame([*ROWS, ("usé", None, "neuf", 1, 0)], columns=TITLES)
    with pytest.raises(bm.ModelError, match="row 3: the action of state 'usé' is blank"):
        bm.from_frame(frame)


@pytest.mark.parametrize("title", ["done", "Is Terminal"])
def test_another_word_for_terminated_is_not_passed_over(tmp_path, title):
    (path := tmp_path / "m.csv").write_text(
        f"state,action,next_state,probability,reward,{title}\na,x,a,1,1,1\n"
    )
    with pytest.raises(bm.ModelError, match="Rename it, to 'terminated'"):
        bm.read(path)


def test_accounting_cells(tmp_path):
    rows = "state,action,next_state,probability,reward\na,x,a,1, $ (35.50)\na,y,a,1, $-   \n"
    (path := tmp_path / "m.csv").write_text(rows)
    assert bm.read(path).pair_reward.tolist() == [-35.5, 0]


@pytest.mark.parametrize("name", ["007", "+7", "end"])
def test_one_name_far_down_a_column_of_numbers_keeps_its_spelling(tmp_path, name):
    rows = "".join(f"{state},0,0,1,0\n" for state in range(500))
    (path := tmp_path / "m.csv").write_text(
        f"state,action,next_state,probability,reward\n{rows}{name},0,7,1,0\n"
    )
    mdp = bm.read(path)
    assert mdp.states == [*map(str, range(500)), name]
    assert mdp.outcomes(name, 0)[0].next_state == "7"


@pytest.mark.parametrize("name", ["±§", "µ°½", "→", "§§é"])
def test_valid_utf_8_is_never_taken_for_another_encoding(read, name):
    row = dict(zip(TITLES, [name, name, name, 1, 0], strict=True))
    assert read(json.dumps([row], ensure_ascii=False), "m.json").states == [name]
    assert read(f"{HEADER}{name},x,{name},1,0\n".replace("\n", "\r")).states == [name]


LONG = [f"s{n},go,s{n + 1},1,{n}" for n in range(5000)]
UNTIDY = {
    "cr": "\r".join([HEADER.strip(), *LONG]),
    "cr and quotes": "\r".join([HEADER.strip(), *LONG]).replace("go", '"go"'),
    "one cr far down": HEADER + "\n".join(LONG[:-1]) + "\r" + LONG[-1],
    "some trailing commas": HEADER + "\n".join(x + "," * (n % 3) for n, x in enumerate(LONG)),
    "an optional cell left off": HEADER.strip() + ",terminated\n" + "\n".join(LONG) + ",no",
}


@pytest.mark.parametrize("form", UNTIDY)
def test_untidy_lines_do_not_need_the_slow_reader(read, monkeypatch, form):
    monkeypatch.delattr(text, "_read_irregular")
    assert rows_of(read(UNTIDY[form])) == [(f"s{n}", "go", f"s{n + 1}", 1, n) for n in range(5000)]
    assert "line 5001: the cost" in problems(read, UNTIDY[form].replace("1,4999", "1,x"))[0]


def test_a_padded_quote_far_down_is_no_part_of_a_name(read):
    assert read(HEADER + "\n".join(LONG) + '\ns5000,go, "s0",1,0').states[-1] == "s5000"


@pytest.mark.parametrize("kind", ["xls", "xlsb", "ods"])
def test_other_workbooks(kind):
    assert rows_of(bm.read(Path(__file__).with_name("samples") / f"model.{kind}")) == [
        ("neuf", "run", "neuf", 0.75, 0),
        ("neuf", "run", "usé", 0.25, 1e-12),
        ("usé", "fix", "neuf", 1, 1.234),
    ]


def test_numbers_that_name_states_keep_the_digits_that_excel_shows(workbook):
    moves = [(1e-10, 2e-10), (2e-10, 0.1 + 0.7), (0.8, "007"), ("007", 0.1234567890123)]
    mdp = bm.read(workbook(m=[TITLES, *([state, "go", to, 1, 0] for state, to in moves)]))
    assert mdp.states == ["1e-10", "2e-10", "0.8", "007", "0.1234567890123"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("m.json", pd.DataFrame(ROWS, columns=TITLES).to_json()),
        ("m.json", json.dumps(pd.DataFrame(ROWS, columns=TITLES).to_dict("list")).encode("utf-16")),
        ("m.jsonl", pl.DataFrame(ROWS, TITLES, orient="row").write_ndjson()),
        (
            "m.json.gz",
            gzip.compress(pl.DataFrame(ROWS, TITLES, orient="row").write_json().encode()),
        ),
    ],
    ids=["pandas", "columns", "lines", "gzip"],
)
def test_forms_of_json(read, name, content):
    assert rows_of(read(content, name)) == ROWS


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("0.25", "x", "line 3 column"), ("0.25", '"x"', "line 3: the probability")],
)
def test_a_fault_in_json_lines_has_its_line(read, old, new, message):
    lines = "\n" + pl.DataFrame(ROWS, TITLES, orient="row").write_ndjson()
    assert message in problems(read, lines.replace(old, new), "m.jsonl")[0]


@pytest.mark.parametrize("options", [{}, {"row_group_size": 1}, {"compression": "uncompressed"}])
def test_parquet_with_columns_that_are_not_wanted(read, options):
    frame = pl.DataFrame(ROWS, TITLES, orient="row").with_columns(notes=pl.lit([1, 2]))
    frame.write_parquet(file := io.BytesIO(), **options)
    assert rows_of(read(file.getvalue(), "m.parquet")) == ROWS


@pytest.mark.parametrize("path", [None, 3, ["m.csv"], "a\0b.csv", "x" * 5000])
def test_what_is_no_path(path):
    for use in bm.read, bm.load, lambda path: bm.write(bm.from_pairs([[1]], [1], [0]), path):
        with pytest.raises(bm.ModelError):
            use(path)


def test_names_that_numpy_or_polars_cannot_hold(read):
    for name, kept in (2**100, 2**100), ("\ud83d", "\\ud83d"):
        row = dict(zip(TITLES, [name, "x", name, 1, 0], strict=True))
        assert read(json.dumps([row]), "m.json").states == [kept]
    wide = pl.Series([2**100], dtype=pl.Int128)
    frame = pl.DataFrame([ROWS[2]], TITLES, orient="row").with_columns(state=wide, next_state=wide)
    assert bm.from_frame(frame).states == [2**100]


@pytest.mark.parametrize("split", [1, 2])
def test_an_accent_saved_in_two_ways_is_one_name(read, split):
    rows = json.dumps([dict(zip(TITLES, row, strict=True)) for row in ROWS], ensure_ascii=False)
    mdp = read(rows.replace("é", "e\u0301", split), "m.json")
    assert mdp.states == ["neuf", "usé" if split == 1 else "use\u0301"]
