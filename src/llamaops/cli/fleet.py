"""Running a task on the nodes that `--host` names, and collecting their results."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import cached_property, partial

from llamaops.agent.errors import Exit, Failure, Problem, as_failure, refusal
from llamaops.cli.output import screen
from llamaops.cli.output.terminal import Result, Terminal
from llamaops.config import inventory as inventories
from llamaops.config.files import shown
from llamaops.config.inventory import Host, Inventory
from llamaops.config.location import DEFAULT, locate
from llamaops.operations import threads
from llamaops.operations.run import Run

Action = Callable[[Run, Host], Result]
INTERRUPTED = Result({"interrupted": True}, Exit.CHECK_FAILED, "interrupted")
OUTCOMES = {
    Exit.OK: "ok",
    Exit.CHECK_FAILED: "failed",
    Exit.REFUSED: "refused",
    Exit.ROLLED_BACK: "rolled back",
    Exit.UNHEALTHY: "unhealthy",
    Exit.UNREACHABLE: "unreachable",
}


def open_inventory(terminal: Terminal, option: str | None, host: str | None = None) -> Inventory:
    location = locate(option)
    if location.is_fallback:
        terminal.line(f"Using {shown(location.path)}, since there is no {DEFAULT}.")
    inventory = inventories.load(location.path, host)
    terminal.name_width = max(map(len, [*inventory.proxmox, *inventory.nodes]))
    return inventory


def connect(run: Run, node: Host) -> Result:
    """A preflight that only checks that the node can be reached."""
    run.on(node)
    return Result()


class Fleet:
    """With one node, its result is the task's. With several, a table and `nodes` hold the results."""

    def __init__(
        self,
        terminal: Terminal,
        inventory: str | None,
        host: str | None,
        forks: int = 1,
        serial: int = 1,
        *,
        engines: bool,
    ) -> None:
        self.terminal, self.inventory, self.host = terminal, inventory, host
        self.forks, self.serial, self._engines = forks, serial, engines
        self._results: dict[str, Result] = {}

    @cached_property
    def run(self) -> Run:
        return Run(open_inventory(self.terminal, self.inventory, self.host), self.terminal)

    @cached_property
    def nodes(self) -> list[Host]:
        nodes = self.run.inventory.select(self.host)
        self.terminal.has_several = len(nodes) > 1
        return nodes

    def only(self, action: Action, what: str) -> Result:
        """Run an action that takes exactly one node."""
        if len(self.nodes) > 1:
            raise refusal("--host", "names several nodes", f"Name one: {what} takes one at a time.")
        return self.each(action)

    def each(self, action: Action, *, live: bool = False) -> Result:
        """Run an action on every node. Each node's lines are printed together, unless `live`."""
        forks = len(self.nodes) if live else self.forks
        step = partial(self._attempt, action, grouped=not live and min(forks, len(self.nodes)) > 1)
        return self._collect(lambda nodes: threads.each(step, nodes, forks))

    def roll(self, action: Action, preflight: Action | None = None) -> Result:
        """Run the preflight on every node, and then change `serial` nodes at a time.

        A failed preflight stops everything, and a failed change stops the nodes after it. A node
        that the preflight cannot reach is left out.
        """
        return self._collect(partial(self._roll, action, preflight))

    def _roll(self, action: Action, preflight: Action | None, nodes: list[Host]) -> Exit:
        checked: dict[str, Exit] = {}
        try:
            if preflight and len(nodes) > 1:
                checked = self._run_all(preflight, nodes, self.forks)
        finally:  # a node that has passed counts as skipped until it is changed
            self._results = {name: it for name, it in self._results.items() if it.code}
        left_out = {name for name, code in checked.items() if code == Exit.UNREACHABLE}
        codes = [code for name, code in checked.items() if name not in left_out]
        waiting = [node for node in nodes if node.name not in left_out]
        while waiting and not any(codes):
            codes += self._run_all(action, waiting[: self.serial], self.serial).values()
            del waiting[: self.serial]
        worst = max(codes, key=lambda code: (code == Exit.UNHEALTHY, code), default=Exit.OK)
        return worst or (Exit.UNREACHABLE if left_out else Exit.OK)

    def _run_all(self, action: Action, nodes: list[Host], at_once: int) -> dict[str, Exit]:
        threads.each(partial(self._attempt, action), nodes, at_once)
        return {node.name: self._results[node.name].code for node in nodes}

    def _attempt(self, action: Action, node: Host, *, grouped: bool = False) -> Exit:
        self._results[node.name] = INTERRUPTED  # until it ends
        with screen.held() if grouped else nullcontext():
            try:
                result = action(self.run, node)
            except BrokenPipeError:
                raise
            except Exception as error:
                result = self.terminal.failed(as_failure(error))
            finally:
                self.run.leave(node)  # an SSH server allows ten sessions on one connection
        self._results[node.name] = result
        return result.code

    def _collect(self, work: Callable[[list[Host]], Exit | None]) -> Result:
        """Do the work on the nodes that the task supports, and combine the results."""
        overall = Result()
        try:
            overall = Result(code=work(list(filter(self._is_supported, self.nodes))) or Exit.OK)
        except KeyboardInterrupt:
            hint = "A change that had begun continues: `attach` follows it, and `cancel` ends it."
            failure = Failure(Exit.CHECK_FAILED, Problem("", "interrupted", hint))
            if len(self.nodes) == 1:
                raise failure from None
            overall = self.terminal.failed(failure)
        finally:
            results = {node.name: self._results.get(node.name) for node in self.nodes}
            self.run.close()
        codes = [overall.code, *(result.code for result in results.values() if result)]
        return self._conclude(results, overall.fields, next(filter(None, codes), Exit.OK))

    def _is_supported(self, node: Host) -> bool:
        if self._engines or not node.settings.watchdog_engine:
            return True
        cause = f"runs {node.settings.watchdog_engine}, which llamaops only watches"
        hint = "For this node, use deploy, health, history and the watchdog tasks."
        self._results[node.name] = self.terminal.failed(refusal(node.name, cause, hint))
        return False

    def _conclude(
        self, results: dict[str, Result | None], fields: dict[str, object], code: Exit
    ) -> Result:
        skipped = Result({"skipped": True}, code, "it was not changed")
        every = {name: result or skipped for name, result in results.items()}
        if len(every) == 1:
            (result,) = every.values()
            if result.summary and "errors" not in result.fields:
                self.terminal.line(result.summary)
            return result
        rows = [
            {"NODE": name, "RESULT": "skipped" if result is skipped else OUTCOMES[result.code]}
            | result.columns
            | {"": result.summary.removeprefix(f"{name}: ")}
            for name, result in every.items()
        ]
        self.terminal.line()
        self.terminal.table_of(rows)
        return Result(fields | {"nodes": {name: it.document() for name, it in every.items()}}, code)
