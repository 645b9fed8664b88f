"""Container configs, read and rewritten the way pve-container does.

The product has a reader of its own. The two share nothing, so that one can test the other.
"""

import re
import sys
from dataclasses import dataclass, field
from urllib.parse import unquote

PENDING = "pve:pending"


@dataclass
class Section:
    notes: list[str] = field(default_factory=list)
    options: dict[str, str] = field(default_factory=dict)
    raw: list[tuple[str, str]] = field(default_factory=list)

    def text(self) -> str:
        lines = ["#" + re.sub(r"[^ -$&-9;-~]", _percent_encode, note) for note in self.notes]
        lines += [f"{key}: {value}" for key, value in sorted(self.options.items())]
        raw = sorted(self.raw, key=lambda entry: entry[0] != "lxc.environment.runtime")
        lines += [f"{key}: {value}" for key, value in raw]
        return "".join(f"{line}\n" for line in lines)


def parse(text: str) -> dict[str, Section]:
    """The sections by name; the live one is named ''."""
    section = Section()
    sections = {"": section}
    for line in text.split("\n"):
        if not line.strip():
            continue
        if header := re.fullmatch(r"\[(pve:pending|[a-z][a-z0-9_-]+)\]\s*", line, re.IGNORECASE):
            name = PENDING if header[1].lower() == PENDING else header[1]
            section = sections[name] = Section()
        elif line.startswith("#"):
            section.notes.append(unquote(line[1:]))
        elif raw := re.fullmatch(r"(lxc\.[a-z0-9_.-]+)(?::|\s*=)\s*(.*?)\s*", line):
            section.raw.append((raw[1], raw[2]))
        elif option := re.fullmatch(r"([a-z][a-z_]*\d*):\s*(.+?)\s*", line):
            section.options[option[1]] = option[2]
        else:
            print(f"unable to parse config: {line}", file=sys.stderr)
    return sections


def write(sections: dict[str, Section]) -> str:
    text = sections[""].text()
    for name in sorted(sections.keys() - {""}, key=lambda name: (name != PENDING, name)):
        if body := sections[name].text():
            text += f"\n[{name}]\n{body}"
    return text


def properties(value: str, default_key: str = "") -> dict[str, str]:
    """Split a property string such as `/dev/nvidia0,gid=44`."""
    pairs = (item.rpartition("=") for item in value.split(",") if item)
    return {key or default_key: setting for key, _, setting in pairs}


def _percent_encode(match: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in match[0].encode())
