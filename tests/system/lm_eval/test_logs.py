"""lm-eval's logs, read as results."""

import shutil
from pathlib import Path

import pytest
from support.logs import RECORDED, column, load, told

from worktrial.core.errors import InputError


def test_lm_evals_own_log(tmp_path):
    folder = RECORDED / "lm-eval"
    loaded = load(folder)
    assert [(h.benchmark, h.value, h.agrees, h.is_score) for h in loaded.headlines] == [
        ("say", 0, True, True),
        ("ppl", pytest.approx(1.1236, abs=1e-4), None, False),
        ("picks", 0.125, True, True),
    ]
    assert load(*folder.iterdir()).frame.equals(loaded.frame) and "cop" not in told(loaded)
    loose = load(folder, benchmark="say", metric="exact_match,loose")
    assert column(loose, "score") == [0, 1, 0, 1]
    assert loose.from_logs[0].conditions.settings["max_tokens"] == 16
    assert (loose.detail(0).answer, loose.detail(0).references) == ("lol", ["1"])
    picks = load(folder, benchmark="picks")
    assert picks.frame.select("task", "group").row(4) == ("pick_more/0", "pick_more")
    assert not picks.from_logs[0].conditions.generates
    assert picks.detail(0).answer == picks.detail(0).references[0] == "1"
    with pytest.raises(InputError, match="do not name their model"):
        load(Path(shutil.copy(next(folder.glob("samples_say*")), tmp_path)))
