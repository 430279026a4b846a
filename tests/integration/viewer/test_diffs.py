"""A diff among the deliverables is shown as one, by `show` and on the pages."""

import pytest
from support import Project, by
from support.diffs import ODD_NAME, every_change
from support.viewer import ATTACK, Viewer, WrittenRun, report_of

import worktrial


def handing_in(tmp_path, content):
    run = WrittenRun(tmp_path / "run", systems=("alpha",), tasks=("one",))
    attempt = run.finish("alpha", "one", 0, files={"changes.diff": content})
    return run, attempt.submission.path


def new_file(name, lines):
    header = f"diff --git a/{name} b/{name}\nnew file mode 100644\n--- /dev/null\n+++ b/{name}\n"
    return header + f"@@ -0,0 +1,{len(lines)} @@\n" + "".join(f"+{line}\n" for line in lines)


def diff_of(run):
    [diff] = worktrial.show(run.path, "one")["diffs"]
    return diff


@pytest.fixture
def run(tmp_path):
    return handing_in(tmp_path, every_change(tmp_path / "project"))[0]


def test_every_kind_of_change_is_read(run):
    files = by("path", diff_of(run)["files"])
    assert {path: (f["status"], f["added"], f["removed"]) for path, f in files.items()} == {
        "src/steps.py": ("changed", 2, 2),
        "src/stages.py": ("renamed", 0, 0),
        "gone.txt": ("deleted", 0, 2),
        "new file.md": ("new", 3, 0),
        "empty": ("new", 0, 0),
        **dict.fromkeys(("run.sh", "logo.png"), ("changed", 0, 0)),
        **dict.fromkeys(("dos.txt", "ends.txt", "latin.txt", ODD_NAME), ("changed", 1, 1)),
    }
    assert files["src/stages.py"]["old_path"] == "old name.py"
    assert (files["run.sh"]["new_mode"], files["logo.png"]["binary"]) == ("100755", True)

    def changed(path):
        lines = files[path]["lines"]
        return [(n["old"], n["new"], n["text"]) for n in lines if n["kind"] in ("added", "removed")]

    assert changed("dos.txt") == [(2, None, "two"), (None, 2, "2")]
    assert changed("ends.txt") == [(1, None, "one\\r"), (None, 1, "one")]
    assert changed("latin.txt")[1] == (None, 1, "caf\\xe9s")
    assert changed("src/steps.py")[-1] == (None, 38, "    return sorted(rows)[:8]")


def test_show_prints_it_as_text(run, tmp_path):
    said = Project(tmp_path).cli("show", run.path, "one").stdout
    assert "11 files changed: 9 lines added, 8 removed." in said
    assert "src/stages.py (renamed from old name.py)" in said
    assert "38 +    return sorted(rows)[:8]" in said
    assert "\x1b" not in said


def test_each_page_has_it_as_text(run):
    viewer, url = Viewer(run.path), run.url("alpha", "one")
    for page in (viewer.html(url), viewer.html(f"{url}/files"), report_of(run.path)):
        assert "11 files changed" in page
        assert page.count('<tr class="is-added">') == 9
        assert ATTACK not in page


def test_a_huge_one_is_counted_and_hides_no_other_file(tmp_path):
    content = new_file("lock", ["x" * 100_000, *range(20_000)]) + new_file("fix.py", ["the fix"])
    run, _ = handing_in(tmp_path, content)
    assert diff_of(run)["added"] == 20_002
    for said in (
        str(worktrial.show(run.path, "one")),
        Viewer(run.path).text(run.url("alpha", "one")),
    ):
        assert "the fix" in said
        assert "Not shown: 19," in said
        assert len(said) < 10_000


def test_counts_of_only_its_start_say_so(tmp_path, monkeypatch):
    monkeypatch.setattr("worktrial.files.diffs.MAX_READ_LINES", 50)
    run, _ = handing_in(tmp_path, new_file("long", range(100)))
    assert "only its start" in str(worktrial.show(run.path, "one"))


def test_a_plain_unified_diff_is_read(tmp_path):
    one = "--- {0}.orig\t2026-01-01\n+++ {0}\t2026-01-02\n@@ -1,2 +1,2 @@\n\n-a\n+b\n"
    diff = diff_of(handing_in(tmp_path, one.format("x") + one.format("y") + "-- \n2.39\n")[0])
    assert [(f["path"], f["added"], f["removed"]) for f in diff["files"]] == [
        ("x", 1, 1),
        ("y", 1, 1),
    ]


def test_an_empty_one_says_so_and_other_text_stays_text(tmp_path):
    assert "No changes." in str(worktrial.show(handing_in(tmp_path / "a", "")[0].path, "one"))
    run, folder = handing_in(tmp_path / "b", "I could not do it.")
    (tmp_path / "private").write_text(new_file("private", ["x"]))
    (folder / "link.patch").symlink_to(tmp_path / "private")
    assert worktrial.show(run.path, "one").diffs == []
    assert "I could not do it." in Viewer(run.path).text(run.url("alpha", "one") + "/files")


def test_the_report_leaves_out_a_private_key(tmp_path):
    key = ["-----BEGIN PRIVATE KEY-----", "MIIEvQIBADANBgkq", "-----END PRIVATE KEY-----"]
    page = report_of(handing_in(tmp_path, new_file("id.pem", key))[0].path)
    assert "id.pem" in page
    assert "MIIE" not in page
