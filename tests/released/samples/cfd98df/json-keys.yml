# The keys of each task's --json, as cfd98df printed them. A dot leads into an object or a list.
adopt: container differences guards ignored kept notes ok profile services vmid written
attach: answer baseline cards cards.address cards.is_integrated cards.name cards.total cards.used downtime fix
  image model ok profile question reason release tokens_per_second url verdict vram_total_mib vram_used_mib
bench: build compared_with failures healing levels levels.by_server levels.draft_acceptance levels.failures
  levels.first_token levels.first_token.high levels.first_token.low levels.first_token.median
  levels.first_token.noise levels.generation levels.generation.high levels.generation.low
  levels.generation.median levels.generation.noise levels.level levels.level.case levels.level.concurrency
  levels.level.depth levels.level.runs levels.level.tokens levels.peak_vram_mib levels.prompt
  levels.prompt.high levels.prompt.low levels.prompt.median levels.prompt.noise levels.prompt_tokens
  levels.requests levels.shared levels.spoiled levels.throughput levels.throughput.high levels.throughput.low
  levels.throughput.median levels.throughput.noise levels.tokens number ok profile shifts shifts.after
  shifts.before shifts.change shifts.level shifts.level.case shifts.level.concurrency shifts.level.depth
  shifts.level.runs shifts.level.tokens shifts.measure shifts.within_noise time verdict verdict.name
  verdict.reason vram_total_mib
bench-list: ok runs runs.build runs.healing runs.levels runs.levels.by_server runs.levels.draft_acceptance
  runs.levels.failures runs.levels.first_token runs.levels.first_token.high runs.levels.first_token.low
  runs.levels.first_token.median runs.levels.first_token.noise runs.levels.generation
  runs.levels.generation.high runs.levels.generation.low runs.levels.generation.median
  runs.levels.generation.noise runs.levels.level runs.levels.level.case runs.levels.level.concurrency
  runs.levels.level.depth runs.levels.level.runs runs.levels.level.tokens runs.levels.peak_vram_mib
  runs.levels.prompt runs.levels.prompt.high runs.levels.prompt.low runs.levels.prompt.median
  runs.levels.prompt.noise runs.levels.prompt_tokens runs.levels.requests runs.levels.shared
  runs.levels.spoiled runs.levels.throughput runs.levels.throughput.high runs.levels.throughput.low
  runs.levels.throughput.median runs.levels.throughput.noise runs.levels.tokens runs.number runs.profile
  runs.time runs.verdict runs.verdict.name runs.verdict.reason runs.vram_total_mib
bench-show: build compared_with failures healing levels levels.by_server levels.draft_acceptance
  levels.failures levels.first_token levels.first_token.high levels.first_token.low levels.first_token.median
  levels.first_token.noise levels.generation levels.generation.high levels.generation.low
  levels.generation.median levels.generation.noise levels.level levels.level.case levels.level.concurrency
  levels.level.depth levels.level.runs levels.level.tokens levels.peak_vram_mib levels.prompt
  levels.prompt.high levels.prompt.low levels.prompt.median levels.prompt.noise levels.prompt_tokens
  levels.requests levels.shared levels.spoiled levels.throughput levels.throughput.high levels.throughput.low
  levels.throughput.median levels.throughput.noise levels.tokens number ok profile shifts time verdict
  verdict.name verdict.reason vram_total_mib
cancel: message ok
config: config ok
deploy: answer baseline cards cards.address cards.is_integrated cards.name cards.total cards.used changed
  changes changes.differences changes.host changes.resource fix model ok profile question reason
  tokens_per_second url verdict vram_total_mib vram_used_mib
deploy-check: changed changes changes.differences changes.host changes.resource ok profile
deploy-noop: changed changes last_verdict last_verdict_age ok profile
doctor: findings findings.fix findings.layer findings.message findings.severity findings.where ok verdict
doctor-before-reboot: findings go ok
fit: architecture cards context fits is_known largest_context limit models notes ok parts parts.cards
  parts.exact parts.grows parts.name parts.ram parts.vram ram room room.cards room.has_card room.is_the_hosts
  room.ram room.vram vram
health: answer baseline cards cards.address cards.is_integrated cards.name cards.total cards.used fix ok
  profile question reason tokens_per_second verdict vram_total_mib vram_used_mib
health-models: answer baseline cards cards.address cards.is_integrated cards.name cards.total cards.used fix
  models models.answer models.baseline models.cards models.cards.address models.cards.is_integrated
  models.cards.name models.cards.total models.cards.used models.fix models.profile models.question
  models.reason models.tokens_per_second models.verdict models.vram_total_mib models.vram_used_mib ok profile
  question reason tokens_per_second verdict vram_total_mib vram_used_mib
history: history history.action history.downtime history.image history.outcome history.profile history.reason
  history.release history.speed history.time history.who ok
history-speed: marks marks.event marks.text marks.time ok series series.profile series.source series.speeds
  series.times
init: kept ok written
probe: answer baseline cards fix ok profile question reason tokens_per_second verdict vram_total_mib
  vram_used_mib
profiles: ok profiles profiles.name profiles.path profiles.values
provision: answer baseline cards cards.address cards.is_integrated cards.name cards.total cards.used changed
  changes changes.differences changes.host changes.resource fix ok profile question reason reboot_needed
  tokens_per_second verdict vram_total_mib vram_used_mib
prune: ok spare spare.name spare.parts spare.size spare.sort
prune-yes: ok removed removed.name removed.parts removed.size removed.sort
rebuild: answer baseline cards cards.address cards.is_integrated cards.name cards.total cards.used downtime
  fix image model ok profile question reason release tokens_per_second url verdict vram_total_mib
  vram_used_mib
refused: errors errors.cause errors.details errors.hint errors.place ok
render: files ok
restart: answer baseline cards cards.address cards.is_integrated cards.name cards.total cards.used downtime
  fix image model ok profile question reason release tokens_per_second url verdict vram_total_mib
  vram_used_mib
rollback: answer baseline cards cards.address cards.is_integrated cards.name cards.total cards.used downtime
  fix image model ok profile question reason release tokens_per_second url verdict vram_total_mib
  vram_used_mib
show-profile: args name ok values
start: answer baseline cards cards.address cards.is_integrated cards.name cards.total cards.used downtime fix
  image model ok profile question reason release tokens_per_second url verdict vram_total_mib vram_used_mib
status: answer baseline cards cards.address cards.is_integrated cards.name cards.total cards.used differences
  fix folder_is_behind image locked_by model ok profile question ram_bytes reason release services
  tokens_per_second trends upgrades uptime url verdict verdict_age vram_total_mib vram_used_mib
status-models: answer baseline cards cards.address cards.is_integrated cards.name cards.total cards.used
  differences fix folder_is_behind image locked_by model models models.answer models.baseline models.cards
  models.cards.address models.cards.is_integrated models.cards.name models.cards.total models.cards.used
  models.fix models.profile models.question models.reason models.tokens_per_second models.verdict
  models.vram_total_mib models.vram_used_mib ok profile question ram_bytes reason release services
  tokens_per_second trends upgrades uptime url verdict verdict_age vram_total_mib vram_used_mib
stop: message ok
switch-profile: answer baseline cards cards.address cards.is_integrated cards.name cards.total cards.used
  downtime fix image model ok profile question reason release tokens_per_second url verdict vram_total_mib
  vram_used_mib
switch-profile-models: answer baseline cards cards.address cards.is_integrated cards.name cards.total
  cards.used downtime fix image model models models.answer models.baseline models.cards models.cards.address
  models.cards.is_integrated models.cards.name models.cards.total models.cards.used models.fix models.profile
  models.question models.reason models.tokens_per_second models.verdict models.vram_total_mib
  models.vram_used_mib ok profile question reason release tokens_per_second url verdict vram_total_mib
  vram_used_mib
sync: changed changes changes.differences changes.host changes.resource ok
sync-pull: changed changes changes.differences changes.host changes.resource ok
tune: candidates candidates.benchmark candidates.benchmark.build candidates.benchmark.healing
  candidates.benchmark.levels candidates.benchmark.levels.by_server
  candidates.benchmark.levels.draft_acceptance candidates.benchmark.levels.failures
  candidates.benchmark.levels.first_token candidates.benchmark.levels.first_token.high
  candidates.benchmark.levels.first_token.low candidates.benchmark.levels.first_token.median
  candidates.benchmark.levels.first_token.noise candidates.benchmark.levels.generation
  candidates.benchmark.levels.generation.high candidates.benchmark.levels.generation.low
  candidates.benchmark.levels.generation.median candidates.benchmark.levels.generation.noise
  candidates.benchmark.levels.level candidates.benchmark.levels.level.case
  candidates.benchmark.levels.level.concurrency candidates.benchmark.levels.level.depth
  candidates.benchmark.levels.level.runs candidates.benchmark.levels.level.tokens
  candidates.benchmark.levels.peak_vram_mib candidates.benchmark.levels.prompt
  candidates.benchmark.levels.prompt.high candidates.benchmark.levels.prompt.low
  candidates.benchmark.levels.prompt.median candidates.benchmark.levels.prompt.noise
  candidates.benchmark.levels.prompt_tokens candidates.benchmark.levels.requests
  candidates.benchmark.levels.shared candidates.benchmark.levels.spoiled
  candidates.benchmark.levels.throughput candidates.benchmark.levels.throughput.high
  candidates.benchmark.levels.throughput.low candidates.benchmark.levels.throughput.median
  candidates.benchmark.levels.throughput.noise candidates.benchmark.levels.tokens candidates.benchmark.number
  candidates.benchmark.profile candidates.benchmark.time candidates.benchmark.verdict
  candidates.benchmark.verdict.name candidates.benchmark.verdict.reason candidates.benchmark.vram_total_mib
  candidates.failure candidates.ok candidates.settings candidates.time candidates.tokens_per_second
  candidates.vram_mib ok recommended saved
uninstall: changed items ok
upgrade: answer baseline cards cards.address cards.is_integrated cards.name cards.total cards.used downtime
  fix image model ok profile question reason release shifts shifts.after shifts.before shifts.change
  shifts.level shifts.level.case shifts.level.concurrency shifts.level.depth shifts.level.runs
  shifts.level.tokens shifts.measure shifts.within_noise tokens_per_second url verdict vram_total_mib
  vram_used_mib
validate-reboot: answer baseline broken cards cards.address cards.is_integrated cards.name cards.total
  cards.used fix links links.detail links.name links.ok ok profile question reason tokens_per_second verdict
  vram_total_mib vram_used_mib
watchdog.pause: ok paused_for
watchdog.resume: message ok
watchdog.status: channels incident incident.evidence incident.fault incident.healed incident.reason
  incident.since interval log models observe_only ok other_guards paused_by paused_for probes_rarely reason
  restart_budget restarts_left running undelivered verdict verdict_age
watchdog.status-models: channels incident incident.evidence incident.fault incident.healed incident.reason
  incident.since interval log models models.embed models.embed.incident models.embed.restarts_left
  models.embed.verdict models.small models.small.incident models.small.restarts_left models.small.verdict
  observe_only ok other_guards paused_by paused_for probes_rarely reason restart_budget restarts_left running
  undelivered verdict verdict_age
watchdog.test-alert: channels channels.webhook channels.webhook.error channels.webhook.ok ok
