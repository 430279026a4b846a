"""Lends one of a rig's sandboxes to all the tests of a class."""

import pytest

from worktrial.testing.sandboxes import SharesASandbox


class OnARig(SharesASandbox):
    """For a class of tests that is marked with `rigs.on`."""

    @pytest.fixture(scope="class")
    @classmethod
    def rig(cls, request, start_rig):
        rig = start_rig(request.param)
        with pytest.MonkeyPatch.context() as patch:
            for name, value in rig.env.items():
                patch.setenv(name, value)
            yield rig

    @pytest.fixture(scope="class")
    @classmethod
    def provider(cls, rig):
        return rig.provider()

    @pytest.fixture(autouse=True)
    def rigs_variables(self, no_real_service, rig, monkeypatch):
        for name, value in rig.env.items():  # Again, after the fixture that clears some.
            monkeypatch.setenv(name, value)
