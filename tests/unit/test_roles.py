import pytest

from llamaops.agent import wire
from llamaops.agent.errors import Failure
from llamaops.agent.resources.converge import Plan, Step
from llamaops.agent.resources.files import Directory, File
from llamaops.agent.resources.services import Command
from llamaops.config import roles
from llamaops.config.files import Folder
from tests.support import write


def plan(folder, tasks, **variables):
    write(folder / "roles/own/tasks.yml", tasks)
    return roles.plan(Folder(folder / "inventory"), ["own"], variables)


def test_when_loop_and_notify(tmp_path):
    write(tmp_path / "templates/t.j2", "{{ item }}\n")
    tasks = """\
resources:
  - {when: wanted, directory: {path: /a}}
  - {when: unwanted, directory: {path: /b}}
  - {loop: names, notify: h, file: {path: "/a/{{ item }}", template: t.j2}}
handlers:
  - {name: h, command: {argv: [echo, "{{ text }}"]}}
"""
    made = plan(tmp_path, tasks, wanted=True, unwanted=False, names=["x"], text="{{ 1 }} $(id)")
    steps = (Step(Directory("/a")), Step(File("/a/x", content="x\n"), ("h",)))
    assert made == Plan(steps, {"h": Command(("echo", "{{ 1 }} $(id)"))})
    assert wire.decode(Plan, wire.encode(made)) == made


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ("{flie: {path: /a}}", "Did you mean file?"),
        ("{file: {path: /a, mod: x}}", "Did you mean mode?"),
        ("{file: {path: a}}", "must be absolute"),
        ("{file: {path: /a, mode: 0644}}", "mode must be text in quotes"),
        ("{file: {path: '/{{ nothing }}'}}", "nothing is undefined"),
        ("{file: {path: /a, template: absent.j2}}", "no template absent.j2"),
        ("{file: {path: /a}, when: a and b}", "must name a variable"),
        ("{file: {path: /a}, notify: nobody}", "no handler named nobody"),
        ("{command: {argv: [ls]}}", "needs a guard"),
        ("{command: {argv: ls -l, creates: [/a]}}", "argv must be a list"),
        ("{unit: {}}", "name is missing"),
        ("{unit: {name: 'llama-*'}}", "that of one unit"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, entry, said):
    with pytest.raises(Failure) as refused:
        plan(tmp_path, f"resources:\n  - {entry}\n")
    (problem,) = refused.value.problems
    assert problem.place.endswith("tasks.yml:2")
    assert said in problem.cause + problem.hint
