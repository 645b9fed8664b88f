"""Bringing a host to a plan: check it, ask before anything disruptive, and apply the differences."""

from llamaops.agent.resources import converge as on_host
from llamaops.agent.resources.base import Outcome
from llamaops.agent.resources.converge import Plan
from llamaops.config.for_agent import operator_name
from llamaops.config.inventory import Host
from llamaops.operations.run import Run


def check(run: Run, host: Host, plan: Plan) -> list[Outcome]:
    """Return what `converge` would change. This writes nothing."""
    return run.on(host).call(on_host.check, plan.for_a_look())


def converge(run: Run, host: Host, plan: Plan, task: str) -> list[Outcome]:
    outcomes = check(run, host, plan)
    if not any_differ(outcomes):
        return outcomes
    has_consent = ask(run, host.name, outcomes)
    return run.on(host).call(on_host.apply, plan, f"{task} by {operator_name()}", has_consent)


def ask(run: Run, host: str, outcomes: list[Outcome]) -> bool:
    """Require consent to each disruptive change. Return whether there was one."""
    disruptions = [outcome.disruption for outcome in outcomes if outcome.disruption]
    for disruption in disruptions:
        run.operator.require_consent(host, disruption)
    return bool(disruptions)


def any_differ(outcomes: list[Outcome]) -> bool:
    return any(outcome.differences for outcome in outcomes)
