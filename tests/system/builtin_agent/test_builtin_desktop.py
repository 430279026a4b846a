"""builtin on a real desktop."""

import re
import shutil

import pytest
from support import SOLVE, require
from system.builtin_agent.helpers import VENDORS, Narrow, bodies, builtin, call

pytestmark = pytest.mark.real

PNG = re.compile("iVBORw0KGgo")  # How every PNG starts, in base64.
FINISH = [{"shell": SOLVE}, {"say": "Done."}]


@pytest.fixture(autouse=True)
def task(files):
    require(shutil.which("Xvfb"), "Xvfb is not installed")
    files.task(desktop=True)


@pytest.mark.parametrize("api", VENDORS)
def test_it_moves_the_pointer_and_sees_the_screen(project, server, api):
    move = call("mouse_move", coordinate=[250, 500])
    server.follow([move, call("cursor_position"), call("screenshot"), *FINISH])
    (row,) = project.run(builtin(server, api))
    assert (row["score"], row["stop"]) == (1, "finished")
    assert "Cursor at [250, 500]" in bodies(server)[2]
    assert [len(PNG.findall(body)) for body in bodies(server)] == [0, 0, 0, 1, 1]


def test_old_screenshots_are_dropped_in_batches(project, server):
    model = Narrow(server, [*[call("screenshot")] * 13, *FINISH])
    project.run(builtin(server, "messages"))
    assert [len(PNG.findall(body)) for body in model.taken] == [*range(11), 3, 4, 5, 5]
    last = model.taken[-1]
    assert last.count("An old image was removed") == 8
    assert last.rindex("An old image was removed") < PNG.search(last).start()
