import json

import pytest
from support.results_tables import saved_as

from worktrial import InputError


@pytest.mark.parametrize("indent", [None, 0, 2])
def test_promptfoos_results(tmp_path, indent):
    def result(prompt, city, success, **more):
        return {
            "provider": {"id": "echo", "label": ""},
            "promptId": str(prompt) * 64,
            "promptIdx": prompt,
            "testCase": {"vars": {"city": city}},
            "success": success,
            "score": 1 if success else 0.5,
            "response": {"output": city, "tokenUsage": {"total": 12}},
        } | more

    results = [
        result(0, "Oslo", True),
        result(0, "Lima", False, failureReason=1, error="Expected more"),
        result(1, "Oslo", False, failureReason=2, response={"error": "503"}),
    ]

    def read(**reading):
        document = {"evalId": "e", "results": {"version": 3, "results": results}, "config": {}}
        return saved_as(tmp_path, json.dumps(document, indent=indent), **reading).frame

    assert read().select("system", "score", "fault", "tokens").rows() == [
        ("echo#000000", 1, None, 12),
        ("echo#000000", 0, None, 12),
        ("echo#111111", None, "model_api", None),
    ]
    assert read()["task"].n_unique() == 2
    assert read(columns={"score": "assertion_score"})["score"].to_list() == [1, 0.5, None]
    results.append(result(0, "Oslo", True, promptIdx=2))
    with pytest.raises(InputError, match="a label of its own"):
        read()
    results[-1]["success"] = "perhaps"
    with pytest.raises(InputError, match="result 4: 'success' is 'perhaps'"):
        read()
