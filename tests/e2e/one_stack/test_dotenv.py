"""The reader and the writer of .env files agree with the real Compose."""

import json
import random
import re

from llamaops.agent.profile import dotenv

PIECES = [*"ab1 =#'\"\\`%{}:,$\u00e9", "$$", " #", "\\\\", '\\"', "\\'", "\\$", "${A}", "$1"]
DEPARTS = re.compile(r"^[^=:]*[=:] +#|\$\\\$")  # where dotenv.py says that it does


def as_compose_reads(lab, text):
    lab.node.put("/tmp/text/a.env", text)
    lab.node.put("/tmp/text/compose.yaml", "services: {a: {image: a, env_file: a.env}}")
    config = json.loads(lab.node("cd /tmp/text && docker compose config --format=json"))
    environment = config["services"]["a"]["environment"]
    return {key: value.replace("$$", "$") for key, value in environment.items()}  # it escapes them


def texts(chance, count):
    return ["".join(chance.choices(PIECES, k=chance.randint(0, 7))) for _ in range(count)]


def test_a_line_that_the_reader_accepts_means_the_same_to_compose(serving):
    chance, lines = random.Random(1), []
    for number, text in enumerate(texts(chance, 6000)):
        lead, equals = chance.choice(["", "export ", "  "]), chance.choice(["=", " = ", ": "])
        quote, tail = chance.choice(["", "'", '"']), chance.choice(["", " ", " # note"])
        lines.append(f"{lead}K{number}{equals}{quote}{text}{quote}{tail}")
    accepted = [
        line for line in lines if not dotenv.parse(line, "")[1] and not DEPARTS.search(line)
    ]
    text = "\ufeff" + "".join(line + chance.choice(["\n", "\r\n", "\n\n"]) for line in accepted)
    ours, theirs = dotenv.values(text), as_compose_reads(serving, text)
    assert len(ours) > 3000
    assert ours == theirs


def test_compose_reads_back_whatever_the_writer_wrote(serving):
    values = {f"K{number}": text for number, text in enumerate(texts(random.Random(2), 3000))}
    assert as_compose_reads(serving, dotenv.dumps(values)) == values
