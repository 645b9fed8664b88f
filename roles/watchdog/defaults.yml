watchdog_interval: 30
watchdog_probe_interval: 1800
watchdog_restart_budget: 3
watchdog_budget_window: 3600
