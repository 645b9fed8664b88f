"""The watchdog's metrics and the shipped alert rules, as the real promtool reads them."""

import re
import subprocess

import yaml

from lab import downloads
from tests.sim.world import METRICS
from tests.support import CHECKOUT

RULES = CHECKOUT / "templates/prometheus/alerts.yml"
ALERTS = [rule["alert"] for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]]


def promtool(*words, text=""):
    argv = [downloads.promtool(), *words]
    done = subprocess.run(argv, input=text, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr


def test_each_alert_fires_on_the_metrics_of_its_fault(suitable_machine, deployed, inv, tmp_path):
    """The node's metrics are scraped each minute, and promtool runs the rules over them."""
    scrapes, firing, epoch = [], {}, deployed.wall_clock

    def after(minutes, *alerts):
        for _ in range(minutes):
            deployed.wait(60)
            scrapes.append(
                dict(re.findall(r"(?m)^(llamaops\S+) (\S+)$", deployed.disk.read(METRICS)))
            )
        firing[len(scrapes) - 1] = alerts

    after(2)
    promtool("check", "metrics", text=deployed.disk.read(METRICS))
    for _ in range(2):
        deployed.fault("crash")
        after(2)
    firing[len(scrapes) - 1] = ("LlamaKeepsCrashing",)
    deployed.inbox.status = 503
    deployed.at_each_start(lambda: deployed.fault("garbage"))
    deployed.fault("garbage")
    deployed.chat("Hello", 1)
    standing = ("LlamaKeepsCrashing", "LlamaFault", "LlamaWatchdogGaveUp", "LlamaAlertsUndelivered")
    after(20, *standing)
    deployed.card.is_off_the_bus = True
    after(7, *standing, "LlamaGpuLost")
    deployed.node("systemctl", "stop", "llama-gpu-watchdog.timer")
    after(46, *ALERTS)

    def values(name):
        offset = epoch if "timestamp" in name else 0  # promtool's clock starts at 0
        return " ".join(f"{float(it[name]) - offset:g}" if name in it else "_" for it in scrapes)

    expected = [
        {
            "expr": 'count by (alertname) (ALERTS{alertstate="firing"}) > bool 0',
            "eval_time": f"{minute}m",
            "exp_samples": [{"labels": f'{{alertname="{it}"}}', "value": 1} for it in alerts],
        }
        for minute, alerts in firing.items()
    ]
    series = [{"series": name, "values": values(name)} for name in set().union(*scrapes)]
    test = {"interval": "1m", "input_series": series, "promql_expr_test": expected}
    (tmp_path / "test.yml").write_text(
        yaml.safe_dump({"rule_files": [str(RULES)], "tests": [test]})
    )
    promtool("test", "rules", tmp_path / "test.yml")
