"""Running a task on the nodes that `--host` names: reads side by side, and changes in a roll."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext

from llamaops.agent.errors import Exit, Failure, Problem, as_failure, refusal
from llamaops.cli import screen
from llamaops.cli.command import FORKS
from llamaops.cli.flags import whole_number
from llamaops.cli.terminal import Result, Terminal
from llamaops.config import inventory as inventories
from llamaops.config.files import shown
from llamaops.config.inventory import Host, Inventory
from llamaops.config.location import DEFAULT, locate
from llamaops.operations import threads
from llamaops.operations.run import Run

Action = Callable[[Run, Host], Result]
Results = dict[str, Result]
INTERRUPTED = Result({"interrupted": True}, Exit.CHECK_FAILED, "interrupted")
OUTCOMES = {
    Exit.OK: "ok",
    Exit.CHECK_FAILED: "failed",
    Exit.REFUSED: "refused",
    Exit.ROLLED_BACK: "rolled back",
    Exit.UNHEALTHY: "unhealthy",
    Exit.UNREACHABLE: "unreachable",
}


def open_inventory(terminal: Terminal, option: str | None) -> Inventory:
    location = locate(option)
    if location.is_fallback:
        terminal.line(f"Using {shown(location.path)}, since there is no {DEFAULT}.")
    inventory = inventories.load(location.path)
    terminal.name_width = max(map(len, [*inventory.proxmox, *inventory.nodes]))
    return inventory


def reach(run: Run, node: Host) -> Result:
    """The least of preflights."""
    run.on(node)
    return Result()


class Fleet:
    """One node's result is the task's. Several nodes' go under `nodes`, and into a closing table."""

    def __init__(
        self,
        terminal: Terminal,
        inventory: str | None,
        host: str | None,
        *,
        any_engine: bool = False,
    ) -> None:
        self.terminal, self.any_engine = terminal, any_engine
        self.run = Run(open_inventory(terminal, inventory), terminal)
        self.nodes = self.run.inventory.select(host)
        self.results: Results = {}
        self.interruption = Result()
        terminal.has_several = len(self.nodes) > 1

    def only(self, action: Action, what: str) -> Result:
        if len(self.nodes) > 1:
            raise refusal("--host", "names several nodes", f"Name one: {what} takes one at a time.")
        return self.each(action)

    def each(self, action: Action, forks: str = "1", *, live: bool = False) -> Result:
        """No node's failure keeps another from its turn. Unless `live`, each one's lines stay together."""
        at_once = whole_number("--forks", forks, 1, 100)
        with self._interruptible():
            self._together(action, self.nodes, at_once, held=not live and at_once > 1)
        return self._conclude(
            self.results[it.name].code for it in self.nodes if it.name in self.results
        )

    def roll(
        self, action: Action, serial: str = "1", preflight: Action | None = None, forks: str = FORKS
    ) -> Result:
        """Any failure stops the nodes after it, and a failed preflight stops them all.

        A node that the preflight cannot reach is only left out.
        """
        at_once, ahead = (
            whole_number("--serial", serial, 1, 100),
            whole_number("--forks", forks, 1, 100),
        )
        left_out: Results = {}
        with self._interruptible():
            if preflight and len(self.nodes) > 1:
                left_out = self._preflight(preflight, ahead)
            waiting = [node for node in self.nodes if node.name not in left_out]
            while waiting and not any(result.code for result in self.results.values()):
                batch, waiting = waiting[:at_once], waiting[at_once:]
                self._together(action, batch, at_once)
        codes = sorted(
            (result.code for result in self.results.values()), key=_gravity, reverse=True
        )
        self.results |= left_out
        return self._conclude([*codes, *(result.code for result in left_out.values())])

    def _preflight(self, preflight: Action, forks: int) -> Results:
        """Keeps the results of the nodes that refuse, and returns those of the ones to leave out."""
        try:
            self._together(preflight, self.nodes, forks)
        finally:
            self.results = {name: result for name, result in self.results.items() if result.code}
        return {
            node.name: self.results.pop(node.name)
            for node in self.nodes
            if not self._is_for(node)
            or self.results.get(node.name, Result()).code == Exit.UNREACHABLE
        }

    def _together(
        self, action: Action, nodes: list[Host], most: int, *, held: bool = False
    ) -> None:
        results = self.results

        def attempt(node: Host) -> None:
            results[node.name] = INTERRUPTED  # unless it ends
            with screen.held() if held and len(nodes) > 1 else nullcontext():
                results[node.name] = self._attempt(action, node)

        try:
            threads.each(attempt, nodes, most)
        finally:
            self.results = dict(results)  # out of reach of a thread that outlives Ctrl-C

    @contextmanager
    def _interruptible(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            hint = "What had begun on a node goes on: `attach` follows it, and `cancel` ends it."
            failure = Failure(Exit.CHECK_FAILED, Problem("", "interrupted", hint))
            if len(self.nodes) == 1:
                raise failure from None
            self.interruption = self.terminal.failed(failure)
        finally:
            self.run.close()

    def _attempt(self, action: Action, node: Host) -> Result:
        try:
            if not self._is_for(node):
                cause = f"runs {node.settings.watchdog_engine}, which llamaops only guards"
                raise refusal(
                    node.name, cause, "It has deploy, health, history and the watchdog tasks."
                )
            return action(self.run, node)
        except BrokenPipeError:
            raise
        except Exception as error:
            return self.terminal.failed(as_failure(error))
        finally:
            self.run.leave(node)  # an SSH server allows ten sessions on one connection

    def _is_for(self, node: Host) -> bool:
        return self.any_engine or not node.settings.watchdog_engine

    def _conclude(self, codes: Iterable[Exit]) -> Result:
        code = next(filter(None, codes), self.interruption.code)
        if len(self.nodes) == 1:
            (result,) = self.results.values()
            if result.summary and "errors" not in result.fields:
                self.terminal.line(result.summary)
            return result
        skipped = Result({"skipped": True}, code, "it was not changed")
        every = {node.name: self.results.get(node.name, skipped) for node in self.nodes}
        rows = [
            {"NODE": name, "RESULT": "skipped" if result is skipped else OUTCOMES[result.code]}
            | result.columns
            | {"": result.summary.removeprefix(f"{name}: ")}
            for name, result in every.items()
        ]
        self.terminal.line()
        self.terminal.table_of(rows)
        nodes = {name: result.document() for name, result in every.items()}
        return Result(self.interruption.fields | {"nodes": nodes}, code)


def _gravity(code: Exit) -> int:
    return len(Exit) if code == Exit.UNHEALTHY else code
