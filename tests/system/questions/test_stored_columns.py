import json

import pytest
from support import scores, write


@pytest.mark.parametrize("in_recipe", [False, True])
def test_regrade_keeps_the_columns_wherever_the_plan_has_them(project, in_recipe):
    write(project.root, {"quiz.csv": "question,answer,fixed\nWhat is 2 + 2?,5,4\n"})
    project.run("oracle", tasks=["quiz.csv"], columns={"answer": "fixed", "ignore": "answer"})
    if in_recipe:
        plan = json.loads((file := project.out / "plans/plan-1.json").read_text())
        plan["recipe"]["experiment"]["columns"] = plan.pop("columns")
        file.write_text(json.dumps(plan))
    assert scores(project.json("regrade", project.out, "--all")["systems"]) == {"oracle": 1}
