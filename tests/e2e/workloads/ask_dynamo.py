"""Prints a completion from Dynamo's frontend, once a worker has registered its model there."""

import json
import time
import urllib.request

body = json.dumps({"model": "m", "prompt": "One, two, three, four,", "max_tokens": 1, "temperature": 0}).encode()
request = urllib.request.Request("http://127.0.0.1:8000/v1/completions", body, {"Content-Type": "application/json"})
deadline = time.monotonic() + 800
while time.monotonic() < deadline:
    try:
        print("RESULT", json.load(urllib.request.urlopen(request, timeout=100))["choices"][0]["text"].strip())
        break
    except OSError:
        time.sleep(1)
