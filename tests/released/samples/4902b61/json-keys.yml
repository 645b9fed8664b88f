# The keys of each task's --json, as 4902b61 printed them. A dot leads into an object or a list.
adopt: container guards ignored kept notes ok profile vmid written
attach: answer baseline downtime fix image ok profile question reason release tokens_per_second verdict
  vram_total_mib vram_used_mib
bench: build compared_with failures healing levels.by_server levels.draft_acceptance levels.failures
  levels.first_token.high levels.first_token.low levels.first_token.median levels.first_token.noise
  levels.generation.high levels.generation.low levels.generation.median levels.generation.noise levels.level.case
  levels.level.concurrency levels.level.depth levels.level.runs levels.level.tokens levels.peak_vram_mib
  levels.prompt.high levels.prompt.low levels.prompt.median levels.prompt.noise levels.prompt_tokens
  levels.requests levels.shared levels.spoiled levels.throughput.high levels.throughput.low levels.throughput.median
  levels.throughput.noise levels.tokens number ok profile shifts.after shifts.before shifts.change
  shifts.level.case shifts.level.concurrency shifts.level.depth shifts.level.runs shifts.level.tokens
  shifts.measure shifts.within_noise time verdict.name verdict.reason vram_total_mib
bench-list: ok runs.build runs.healing runs.levels.by_server runs.levels.draft_acceptance runs.levels.failures
  runs.levels.first_token.high runs.levels.first_token.low runs.levels.first_token.median runs.levels.first_token.noise
  runs.levels.generation.high runs.levels.generation.low runs.levels.generation.median runs.levels.generation.noise
  runs.levels.level.case runs.levels.level.concurrency runs.levels.level.depth runs.levels.level.runs
  runs.levels.level.tokens runs.levels.peak_vram_mib runs.levels.prompt.high runs.levels.prompt.low
  runs.levels.prompt.median runs.levels.prompt.noise runs.levels.prompt_tokens runs.levels.requests
  runs.levels.shared runs.levels.spoiled runs.levels.throughput.high runs.levels.throughput.low runs.levels.throughput.median
  runs.levels.throughput.noise runs.levels.tokens runs.number runs.profile runs.time runs.verdict.name
  runs.verdict.reason runs.vram_total_mib
bench-show: build compared_with failures healing levels.by_server levels.draft_acceptance levels.failures
  levels.first_token.high levels.first_token.low levels.first_token.median levels.first_token.noise
  levels.generation.high levels.generation.low levels.generation.median levels.generation.noise levels.level.case
  levels.level.concurrency levels.level.depth levels.level.runs levels.level.tokens levels.peak_vram_mib
  levels.prompt.high levels.prompt.low levels.prompt.median levels.prompt.noise levels.prompt_tokens
  levels.requests levels.shared levels.spoiled levels.throughput.high levels.throughput.low levels.throughput.median
  levels.throughput.noise levels.tokens number ok profile shifts time verdict.name verdict.reason
  vram_total_mib
cancel: message ok
config: config ok
deploy: answer baseline changed changes.differences changes.host changes.resource fix ok profile question
  reason tokens_per_second verdict vram_total_mib vram_used_mib
deploy-check: changed changes.differences changes.host changes.resource ok profile
deploy-noop: changed changes last_verdict last_verdict_age ok profile
doctor: findings.fix findings.layer findings.message findings.severity findings.where ok verdict
doctor-before-reboot: findings go ok
fit: architecture context fits is_known largest_context limit notes ok parts.exact parts.grows parts.name
  parts.ram parts.vram ram room.ram room.vram vram
health: answer baseline fix ok profile question reason tokens_per_second verdict vram_total_mib vram_used_mib
history: history.action history.downtime history.image history.outcome history.profile history.reason
  history.release history.speed history.time history.who ok
init: kept ok written
probe: answer baseline fix ok profile question reason tokens_per_second verdict vram_total_mib vram_used_mib
profiles: ok profiles.name profiles.path profiles.values
provision: changed changes ok reboot_needed
prune: ok spare
prune-yes: ok removed
rebuild: answer baseline downtime fix image ok profile question reason release tokens_per_second verdict
  vram_total_mib vram_used_mib
refused: errors.cause errors.details errors.hint errors.place ok
render: files ok
restart: answer baseline downtime fix image ok profile question reason release tokens_per_second verdict
  vram_total_mib vram_used_mib
rollback: answer baseline downtime fix image ok profile question reason release tokens_per_second
  verdict vram_total_mib vram_used_mib
show-profile: args name ok values
start: answer baseline downtime fix image ok profile question reason release tokens_per_second verdict
  vram_total_mib vram_used_mib
status: answer baseline differences fix image locked_by ok profile question ram_bytes reason release
  tokens_per_second uptime verdict verdict_age vram_total_mib vram_used_mib
stop: message ok
switch-profile: answer baseline downtime fix image ok profile question reason release tokens_per_second
  verdict vram_total_mib vram_used_mib
sync: changed changes.differences changes.host changes.resource ok
sync-pull: changed changes.differences changes.host changes.resource ok
tune: candidates.benchmark.build candidates.benchmark.healing candidates.benchmark.levels.by_server
  candidates.benchmark.levels.draft_acceptance candidates.benchmark.levels.failures candidates.benchmark.levels.first_token.high
  candidates.benchmark.levels.first_token.low candidates.benchmark.levels.first_token.median candidates.benchmark.levels.first_token.noise
  candidates.benchmark.levels.generation.high candidates.benchmark.levels.generation.low candidates.benchmark.levels.generation.median
  candidates.benchmark.levels.generation.noise candidates.benchmark.levels.level.case candidates.benchmark.levels.level.concurrency
  candidates.benchmark.levels.level.depth candidates.benchmark.levels.level.runs candidates.benchmark.levels.level.tokens
  candidates.benchmark.levels.peak_vram_mib candidates.benchmark.levels.prompt.high candidates.benchmark.levels.prompt.low
  candidates.benchmark.levels.prompt.median candidates.benchmark.levels.prompt.noise candidates.benchmark.levels.prompt_tokens
  candidates.benchmark.levels.requests candidates.benchmark.levels.shared candidates.benchmark.levels.spoiled
  candidates.benchmark.levels.throughput.high candidates.benchmark.levels.throughput.low candidates.benchmark.levels.throughput.median
  candidates.benchmark.levels.throughput.noise candidates.benchmark.levels.tokens candidates.benchmark.number
  candidates.benchmark.profile candidates.benchmark.time candidates.benchmark.verdict.name candidates.benchmark.verdict.reason
  candidates.benchmark.vram_total_mib candidates.failure candidates.ok candidates.settings candidates.time
  candidates.tokens_per_second candidates.vram_mib ok recommended saved
upgrade: answer baseline downtime fix image ok profile question reason release shifts.after shifts.before
  shifts.change shifts.level.case shifts.level.concurrency shifts.level.depth shifts.level.runs shifts.level.tokens
  shifts.measure shifts.within_noise tokens_per_second verdict vram_total_mib vram_used_mib
validate-reboot: answer baseline broken fix links.detail links.name links.ok ok profile question reason
  tokens_per_second verdict vram_total_mib vram_used_mib
watchdog.pause: ok paused_for
watchdog.resume: message ok
watchdog.status: channels incident.evidence incident.fault incident.healed incident.reason incident.since
  interval log observe_only ok other_guards paused_by paused_for probes_rarely reason restart_budget
  restarts_left running undelivered verdict verdict_age
watchdog.test-alert: channels.webhook.error channels.webhook.ok ok
