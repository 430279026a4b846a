"""What the tests of a judge share: its replies, and the requests that its server was sent."""

import base64
import io
import json

import numpy as np
from PIL import Image
from support import command
from support.checks import saved

GREEN = (0, 170, 68)


def finds(*findings):
    """Each is whether a criterion is met, or that with a quotation."""
    pairs = (one if isinstance(one, tuple) else (one, "") for one in findings)
    criteria = [{"quote": quote, "reason": "so it reads", "met": met} for met, quote in pairs]
    return [{"say": json.dumps({"criteria": criteria}), "usage": {"input": 1000, "output": 10}}]


def hand_in(project, name, content, files=None, **check):
    """Makes a judged task, and returns an agent that hands in this file."""
    check = {"type": "judge", "output": name, "rubric": ["Has a green chart"], **check}
    project.defaults["judge_controls"] = False  # Its replies are set in advance.
    project.task(files={"input/numbers.txt": None, **(files or {})}, checks=[check])
    (project.root / "agent").mkdir(exist_ok=True)
    (project.root / "agent" / name).write_bytes(content)
    return command(f"cp $WORKTRIAL_AGENT/{name} output/", files="agent")


def sent(request):
    """The message, and the images by their labels, from any API's body."""
    body = json.loads(request[2])
    turn = (body.get("messages") or body.get("input") or body["contents"])[-1]
    parts = turn.get("parts") or turn["content"]
    if isinstance(parts, str):
        return json.loads(parts), {}
    pairs = zip(parts[1::2], parts[2::2], strict=True)
    return json.loads(parts[0]["text"]), {label["text"]: _image(part) for label, part in pairs}


def _image(part):
    held = part.get("source") or part.get("inlineData") or part["image_url"]
    data = held if isinstance(held, str) else held.get("data") or held["url"]
    return Image.open(io.BytesIO(base64.b64decode(data.rpartition(",")[2])))


def chart_png(values=(1, 3, 2)):
    image = Image.new("RGB", (100 * len(values), 320), "white")
    for place, value in enumerate(values):
        image.paste(GREEN, (100 * place + 20, 310 - 100 * value, 100 * place + 80, 310))
    return saved(image, format="png")


def bars_in(image):
    """The heights of its green bars, where the first is 1."""
    pixels = np.asarray(image.convert("RGB")).astype(int)
    heights = (np.abs(pixels - GREEN).max(axis=2) < 12).sum(axis=0)
    runs = np.split(heights, np.flatnonzero(np.diff(heights > 0)) + 1)
    bars = [run.max() for run in runs if run.max() and len(run) > 15]
    return [round(bar / bars[0], 1) for bar in bars]
