"""A web service that learns which headline to show on which device.

python examples/headlines.py FOLDER [PORT]
curl 'localhost:8000/headline?device=phone'
curl -X POST 'localhost:8000/reward?decision=ID&clicked=1'
"""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import bellmark as bm

HEADLINES = ["plain", "question", "numbers"]
DEVICES = ["phone", "tablet", "desktop"]
SAVE_SECONDS = 60


def open_agent(folder):
    if (folder / "agent.npz").exists():
        agent = bm.load(folder / "agent.npz")
    else:
        strategy = bm.bandits.LinearThompson()
        features = {"device": DEVICES}
        agent = bm.bandits.Agent(strategy, HEADLINES, features=features, min_probability=0.02)
    return agent.log_to(folder / "decisions.csv")


def make_server(agent, port):
    def headline(query):
        decision = agent.choose(query)
        return {"headline": decision.arm, "decision": decision.id}

    def reward(query):
        agent.update(query.get("decision", ""), query.get("clicked") == "1")
        return {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.answer("/headline", headline)

        def do_POST(self):
            self.answer("/reward", reward)

        def answer(self, path, respond):
            address = urlsplit(self.path)
            status, body = 404, {"error": f"Try {self.command} {path}."}
            if address.path == path:
                try:
                    status, body = 200, respond(dict(parse_qsl(address.query)))
                except bm.ModelError as error:
                    status, body = 400, {"error": str(error)}
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    return ThreadingHTTPServer(("127.0.0.1", port), Handler)


def main(folder, port=8000):
    folder = Path(folder)
    folder.mkdir(exist_ok=True)
    agent = open_agent(folder)
    serving = threading.Thread(target=make_server(agent, int(port)).serve_forever, daemon=True)
    serving.start()
    while serving.is_alive():
        try:
            serving.join(SAVE_SECONDS)
        finally:
            bm.save(agent, folder / "agent.npz")


if __name__ == "__main__":
    main(*sys.argv[1:])
