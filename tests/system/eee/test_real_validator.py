"""EEE's own validator and schema accept what we export."""

import pytest
from support import write
from support.peers import python_with, run_peer
from support.sharing import copy_of, exported

from worktrial.results.about import About

CHECK_SCHEMA = """
import json, pathlib, sys, every_eval_ever, jsonschema
schemas = pathlib.Path(every_eval_ever.__file__).parent / "schemas"
count = 0
for pattern, name in (("*.json", "eval"), ("*.jsonl", "instance_level_eval")):
    schema = json.loads((schemas / f"{name}.schema.json").read_text())
    for path in pathlib.Path("data").rglob(pattern):
        text = path.read_text()
        for each in text.splitlines() if path.suffix == ".jsonl" else [text]:
            jsonschema.validate(json.loads(each), schema)
            count += 1
print(count)
"""


@pytest.mark.real
@pytest.mark.xdist_group("exports")
def test_the_real_validator_and_its_schema_accept_our_records(awkward, tmp_path):
    store = copy_of(awkward.root / "eee", tmp_path)
    # Also a table with a total, a system with no score at all, and a name that is no path.
    table = "system,benchmark,task,score\n../a\\b,data,t,1\nnone,data,t,\n"
    write(tmp_path, {"rows.csv": table, "totals.csv": "system,benchmark,score\na/b/c,nul,0.5\n"})
    for name in ("rows.csv", "totals.csv"):
        exported(tmp_path / name, "eee", store, About(organization="Acme"))
    python = python_with("eee", "every-eval-ever==0.3.0")
    said = run_peer(python, "-m", "every_eval_ever", "validate", "data/*/*/*/*", cwd=store)
    assert "14 passed, 0 warning-only, 0 failed (0 errors, 0 warnings)" in said
    assert run_peer(python, "-c", CHECK_SCHEMA, cwd=store).strip() == str(8 + 21)
