"""An operator's text, as the real Compose and systemd read it."""

import json
import random
import re

from llamaops.agent.profile import dotenv
from tests.support import write

PIECES = [*"ab1 =#'\"\\`%{}:,$\u00e9", "$$", " #", "\\\\", '\\"', "\\'", "\\$", "${A}", "$1"]
DEPARTS = re.compile(r"^[^=:]*[=:] +#|\$\\\$")  # where dotenv.py says that it does
AWKWARD = 'a b $HOME %h `id` "q" \\n \u00e9'


def as_compose_reads(lab, text):
    lab.node.put("/tmp/text/a.env", text)
    lab.node.put("/tmp/text/compose.yaml", "services: {a: {image: a, env_file: a.env}}")
    config = json.loads(lab.node("cd /tmp/text && docker compose config --format=json"))
    environment = config["services"]["a"]["environment"]
    return {key: value.replace("$$", "$") for key, value in environment.items()}  # it escapes them


def texts(chance, count):
    return ["".join(chance.choices(PIECES, k=chance.randint(0, 7))) for _ in range(count)]


def test_a_line_that_the_reader_accepts_means_the_same_to_compose(deployed):
    chance, lines = random.Random(1), []
    for number, text in enumerate(texts(chance, 6000)):
        lead, equals = chance.choice(["", "export ", "  "]), chance.choice(["=", " = ", ": "])
        quote, tail = chance.choice(["", "'", '"']), chance.choice(["", " ", " # note"])
        lines.append(f"{lead}K{number}{equals}{quote}{text}{quote}{tail}")
    accepted = [
        line for line in lines if not dotenv.parse(line, "")[1] and not DEPARTS.search(line)
    ]
    text = "\ufeff" + "".join(line + chance.choice(["\n", "\r\n", "\n\n"]) for line in accepted)
    ours, theirs = dotenv.values(text), as_compose_reads(deployed, text)
    assert len(ours) > 3000
    assert ours == theirs


def test_compose_reads_back_whatever_the_writer_wrote(deployed):
    values = {f"K{number}": text for number, text in enumerate(texts(random.Random(2), 3000))}
    assert as_compose_reads(deployed, dotenv.dumps(values)) == values


def test_awkward_values_stay_text_in_paths_compose_units_and_commands(fresh, operator):
    folder = f"/opt/{AWKWARD} 'single'"
    operator.node |= {
        "llama_dir": folder,
        "llama_models_dir": f"{folder}/m:1",
        "llama_extra_roles": ["own"],
    }
    operator.node["said"] = said = f"{AWKWARD} 'single'\nline"
    operator.profile("lab-small", f"ALIAS='{AWKWARD}'")
    write(
        operator.folder / "roles/own/tasks.yml",
        """\
resources:
  - file:
      path: /etc/systemd/system/own.service
      content: |
        [Service]
        Type=oneshot
        RemainAfterExit=yes
        ExecStart=printf %%s {{ said | unit }}
        StandardOutput=file:/tmp/by-unit
        [Install]
        WantedBy=multi-user.target
  - unit: {name: own.service}
  - command:
      argv: [sh, -c, "printf %s {{ said | quote }} > /tmp/by-shell"]
      creates: [/tmp/by-shell]
""",
    )
    assert operator("deploy", "--json").json["verdict"] == "ok"
    assert fresh.get("/v1/models")["data"][0]["id"] == AWKWARD
    assert fresh.container()["Mounts"][0]["Source"] == f"{folder}/m:1"
    assert fresh.node("cat /tmp/by-unit") == fresh.node("cat /tmp/by-shell") == said
    assert operator("deploy", "--json").json["changed"] == 0
