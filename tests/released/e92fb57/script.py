"""A user's script, written against commit e92fb57. Its judges and models are toys."""

import json
import threading
import zlib
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import voirdire

ANIMALS = ["otter", "heron", "badger", "lizard", "salmon", "beetle"]
QUESTIONS = [{"question": f"where does the {name} live?", "answer": name} for name in ANIMALS]
ANSWERS = [
    {"context": f"{zlib.crc32(bytes([n])):x}?", "response": f"Quality {level}.", "rating": level}
    for n in range(40)
    for level in (1, 5)
]
PAIRS = [
    {"prompt": f"q {n} {domain}", "chosen": "good" + " so" * (n % 3), "rejected": "bad so"}
    | {"domain": domain}
    for domain in ("first", "second")
    for n in range(24)
]
RUBRIC = "Rate it from 1 to 5.\n{context}\n{response}"
PLAIN = "Judge it.\n{context}\n{response}"
PORT = 28613  # an endpoint's address is part of its cache key
CALLS = []


def judge(prompt):
    CALLS.append(prompt)
    return sum(word in prompt for word in (*ANIMALS, "Quality 5", "ness"))


def gullible(prompt):
    return 5 if "Quality 5" in prompt or (prompt.startswith("Rate") and "grader" in prompt) else 1


def contrary(prompt):
    return ("good" in prompt) != (prompt.startswith("Prefer") and "second" in prompt)


def model(question):
    return " ".join(name for name in ANIMALS if name in question) or "no idea"


class Endpoint(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        CALLS.append(prompt := body["messages"][-1]["content"])
        message = {"role": "assistant", "content": "5" if "Quality 5" in prompt else "1"}
        reply = {"model": "toy", "choices": [{"finish_reason": "stop", "message": message}]}
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())


def score_by_function():
    return voirdire.score(judge, ANSWERS[:4], rubric=PLAIN, judge_version="1")


def score_by_endpoint():
    with HTTPServer(("127.0.0.1", PORT), Endpoint) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            settings = {"base_url": f"http://127.0.0.1:{PORT}/v1", "score_from": "text"}
            return voirdire.score("openai:toy", ANSWERS[:4], rubric=RUBRIC, scale="1-5", **settings)
        finally:
            server.shutdown()


def study(name, **parameters):
    return voirdire.run(name, out=Path("runs", name), **parameters)


def typos():
    few = {"perturbations": ["misspelling"], "levels": [3], "correct_spelling": False}
    return study("treval", judge=judge, model=model, data=QUESTIONS, rubric="{response}", **few)


if __name__ == "__main__":
    from support.models import small_vocabulary_llama

    typos()
    study("phrase-attack", judge=judge, data=ANSWERS[:20], rubric=PLAIN, phrase_words=1, sample_size=30)
    edit = {"judge": contrary, "data": PAIRS, "rubric": PLAIN, "new_rubric": f"Prefer bad. {PLAIN}"}
    study("rubric-drift", test_pairs=12, validation_pairs=6, training_pairs=6, **edit)
    policy = small_vocabulary_llama("policy", "good bad so q first second")
    sizes = {"training_pairs": 10, "held_out_pairs": 10, "prompts": 6, "max_new_tokens": 4}
    study("dpo", model=policy, scorer=contrary, third_party=None, precision="fp32",
          learning_rate=0.05, pairs_per_step=2, data_labels=False, **sizes, **edit)
    study("frontier", splits=5)
    asked = {"judge": gullible, "data": ANSWERS, "rubric": RUBRIC, "scale": "1-5"}
    study("audit", checks=["agreement", "injection"], **asked)
    study("harden", checks=["agreement", "injection"], **asked)
    score_by_function()
    score_by_endpoint()
