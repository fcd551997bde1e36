"""An agent's log can be judged offline, and the guide's web service learns."""

import json
import runpy
import threading
from http.client import HTTPConnection

import numpy as np
from test_docs import ROOT

import bellmark as bm


def test_offline_evaluation_reads_ucbs_log(tmp_path):
    """Uniform play is worth 0.3 among three arms and 0.4 among four."""
    rng, arms = np.random.default_rng(0), ["=a", "007", ("x", 1), "é,b"]
    strategy = bm.bandits.ActionValues(bm.UCB(0.5))
    agent = bm.bandits.Agent(strategy, arms, min_probability=0.05, log=tmp_path / "log.csv", seed=0)
    for _ in range(600):
        decisions = [agent.choose(among=among) for among in (arms[:3], arms) * 5][::-1]
        agent.update(decisions, [rng.random() < 0.1 + 0.2 * arms.index(d.arm) for d in decisions])
    estimate = bm.offline.estimate(bm.offline.read_log(tmp_path / "log.csv"), "uniform")
    assert estimate.lower < 0.35 < estimate.upper < estimate.lower + 0.15


def test_the_web_service_learns_each_devices_headline(tmp_path):
    example, rng = runpy.run_path(ROOT / "examples/headlines.py"), np.random.default_rng(0)
    liked = dict(zip(example["DEVICES"], example["HEADLINES"], strict=True))
    agent = example["open_agent"](tmp_path)
    with example["make_server"](agent, 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()

        def ask(method, path):
            connection = HTTPConnection(*server.server_address)
            connection.request(method, path)
            with connection.getresponse() as response:
                return response.status, json.load(response)

        for device in list(liked) * 200:
            _, shown = ask("GET", f"/headline?device={device}")
            clicked = int(rng.random() < (0.9 if shown["headline"] == liked[device] else 0.05))
            reward = f"/reward?decision={shown['decision']}&clicked={clicked}"
            assert ask("POST", reward)[0] == 200
        assert ask("POST", reward)[0] == 400
        assert "Did you mean 'phone'?" in ask("GET", "/headline?device=phon")[1]["error"]
        server.shutdown()
    bm.save(agent, tmp_path / "agent.npz")
    for device, headline in liked.items():
        assert example["open_agent"](tmp_path).probabilities({"device": device})[headline] > 0.5
