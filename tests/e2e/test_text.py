"""An operator's text, as the real Compose and systemd read it."""

from lab import control
from tests.support import write

AWKWARD = 'a b $HOME %h `id` "q" \\n \u00e9'


def test_awkward_values_stay_text_in_paths_compose_units_and_commands(lab, operator):
    control.reset()
    folder = f"/opt/{AWKWARD} 'single'"
    operator.node |= {
        "llama_dir": folder,
        "llama_models_dir": f"{folder}/m:1",
        "llama_extra_roles": ["own"],
    }
    operator.node["said"] = said = f"{AWKWARD} 'single'\nline"
    operator.profile("small", f"ALIAS='{AWKWARD}'")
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
    assert lab.get("/v1/models")["data"][0]["id"] == AWKWARD
    assert lab.container()["Mounts"][0]["Source"] == f"{folder}/m:1"
    assert lab.node("cat /tmp/by-unit") == lab.node("cat /tmp/by-shell") == said
    assert operator("deploy", "--json").json["changed"] == 0
