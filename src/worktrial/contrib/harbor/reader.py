"""Makes a task's steps of its table and its folder, by Harbor's rules of what overrides what."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from worktrial.contrib.harbor.config import EnvironmentTable, StepTable, TaskTable
from worktrial.contrib.harbor.environment import Container, EnvironmentMaker, has_recipe
from worktrial.contrib.harbor.folder import HarborSolution, TaskFolder
from worktrial.contrib.harbor.settings import HarborSettings
from worktrial.contrib.harbor.steps import HarborStep
from worktrial.contrib.harbor.variables import HostVariables
from worktrial.contrib.harbor.verifier import RUN_TESTS, Verifier
from worktrial.plugins import InputError, Limits, SettingError, Step, Tree, digest_of
from worktrial.plugins.files import Document, Place
from worktrial.plugins.sandboxes import Execution, Network, Source
from worktrial.plugins.tasks import ToolServer
from worktrial.plugins.text import shown

_WHOLE = StepTable(name="the task")  # Stands in where there are no steps. It overrides nothing.


@dataclass(frozen=True)
class TaskReader:
    document: Document
    table: TaskTable
    folder: TaskFolder
    settings: HarborSettings
    variables: HostVariables

    @cached_property
    def _stated(self) -> list[StepTable]:
        return self.table.steps or [_WHOLE]

    def _place(self, step: StepTable) -> str:
        return "" if step is _WHOLE else f"steps/{step.name}/"

    @cached_property
    def _times(self) -> list[float]:
        usual = self.table.agent.timeout_sec or Limits().time
        return [step.agent.timeout_sec or usual for step in self._stated]

    @cached_property
    def agent(self) -> tuple[str | None, Network]:
        """Its user and its network. Its container has one of each."""
        table = self.table
        network = table.agent.network_or(table.environment.network)
        each = [
            (s.agent.user or table.agent.user, s.agent.network_or(network)) for s in self._stated
        ]
        for index, own in enumerate(each):
            if own != each[0]:
                message = "a user or a network that differs between steps is not supported."
                raise InputError(self.document.problem(("steps", index, "agent"), message))
        return each[0]

    @cached_property
    def environment(self) -> Container:
        files = self.folder.whole("environment")
        made = self._make(("environment",), self.table.environment, files, self.agent[0])
        limits = made.limits.overridden_by(Limits(time=sum(self._times)))
        return replace(made, limits=limits, network=self.agent[1])

    def _make(
        self, at: Place, table: EnvironmentTable, files: Tree, user: str | None = None
    ) -> Container:
        with self.document.blaming(at):
            return EnvironmentMaker(self.variables, self.settings.base_images).make(
                table, files, user
            )

    def steps(self) -> Iterator[HarborStep]:
        names = [step.name.casefold() for step in self._stated]
        for index, step in enumerate(self._stated):
            if names[index] in names[:index]:
                message = f"two steps are called '{step.name}'. Rename one."
                raise InputError(self.document.problem(("steps", index, "name"), message))
            place, time = self._place(step), self._times[index] / sum(self._times)
            artifacts = [each.place for each in (*self.table.artifacts, *step.artifacts)]
            hooks = (*self.table.verifier.collect, *step.verifier.collect)
            yield HarborStep(
                None if step is _WHOLE else step.name,
                Step(self.folder.instruction(place), self._solutions[index], time),
                self._verifier(step),
                # The shorter first, so that one inside another is not taken in its place.
                sorted([Source("/logs/artifacts"), *artifacts], key=lambda source: source.path),
                [hook.execution for hook in hooks],
                self.folder.whole(f"{place}workdir") if place else Tree(self.folder.root),
                step.healthcheck.run_as(self.agent[0]) if step.healthcheck else None,
                step.min_reward,
            )

    @cached_property
    def _solutions(self) -> list[HarborSolution | None]:
        """A task has one only if each of its steps has."""
        trees = []
        for step in self._stated:
            own = f"{self._place(step)}solution"
            place = own if (self.folder.root / own).is_dir() else "solution"
            trees.append(self.folder.filtered(place, "solve.sh"))
        if not all(tree.find("solve.sh") for tree in trees):
            return [None for _ in trees]
        stated, variables = self.table.solution.env, HostVariables(self.settings.allow_env)
        env, whole = variables.filled(stated), digest_of([stated, [tree.digest for tree in trees]])
        self.variables.given |= variables.given
        return [
            HarborSolution(tree, "", None, env, tuple(variables.unmet), whole) for tree in trees
        ]

    def _verifier(self, step: StepTable) -> Verifier:
        task, own = self.table.verifier, step.verifier
        places = list(dict.fromkeys(("tests", f"{self._place(step)}tests")))
        environment, holds_tests = None, False
        if (own.mode or task.mode) == "separate":
            environment, holds_tests = self._separate(step, places)
        tests = Tree(self.folder.root / places[-1])
        if not holds_tests:
            for place in places:
                tests = tests.overlaid(self.folder.filtered(place, "test.sh"))
            if not tests.find("test.sh"):
                where = shown(tests.root / "test.sh")
                raise InputError(f"{where}: no such file. It must write /logs/verifier/reward.txt.")
        seconds = (own if "timeout_sec" in own.model_fields_set else task).timeout_sec
        env = self.variables.filled(task.env | own.env)
        network = environment.network if environment else self.table.environment.network
        run = Execution(RUN_TESTS, own.user or task.user, env, seconds)
        network = own.network_or(task.network_or(network))
        return Verifier(tests, run, network, environment, self.variables)

    def _separate(self, step: StepTable, places: list[str]) -> tuple[Container, bool]:
        """Also says whether its image holds the tests."""
        task, at = self.table, ("verifier", "environment")
        table = step.verifier.environment or task.verifier.environment or task.environment
        candidates = [
            (task.verifier.environment, places[0]),
            (step.verifier.environment, places[-1]),
        ]
        for stated, place in reversed(candidates[: len(places)]):
            name, files = stated and stated.docker_image, self.folder.whole(place)
            if name or has_recipe(files):
                return self._make(at, table.model_copy(update={"docker_image": name}), files), True
        agents = table.model_copy(update={"docker_image": task.environment.docker_image})
        return self._make(at, agents, self.folder.whole("environment")), False

    def tool_servers(self) -> Iterator[ToolServer]:
        for index, server in enumerate(self.table.environment.mcp_servers):
            with self.document.blaming(("environment", "mcp_servers", index)):
                if server.transport == "stdio":
                    if not server.command:
                        raise SettingError("", "'command' is missing. Add it.")
                    yield ToolServer(server.name, "stdio", [server.command, *server.args])
                    continue
                if not (server.url or "").startswith(("http://", "https://")):
                    raise SettingError(
                        "url", "should be an address such as http://server:8000/mcp."
                    )
                headers = self.variables.filled_headers(server.headers)
                yield ToolServer(server.name, server.transport, (), str(server.url), headers)
