# The Python names of 4902b61, with their parameters. `=` marks one with a default.
llamaops.agent.bench.comparison:
  Shift: level measure before after change within_noise
  Shift.meaning: null
llamaops.agent.bench.figures:
  Benchmark: profile build levels verdict vram_total_mib= healing= number= time=
  Figures: level requests failures spoiled= prompt_tokens= tokens= prompt= generation= throughput= first_token= draft_acceptance= peak_vram_mib= by_server= shared=
  Spread: median low high noise
  Spread.of: values
  Figures.of: level rounds spoiled= shared=
  Round: samples seconds vram_mib
  Figures.trouble: null
  Benchmark.trouble: null
  Benchmark.like: level
  Benchmark.peak_vram_mib: null
llamaops.agent.bench.levels:
  Capacity: slots slot_context context
  Capacity.room: concurrency
  Wish: cases= depths= concurrency= runs= sustained= fill=
  Level: case depth tokens concurrency runs
  Level.name: null
llamaops.agent.bench.stream:
  Sample: failure= is_odd= prompt_tokens= tokens= first_token= prompt_speed= speed= drafted= accepted= by_server=
llamaops.agent.bench.trials:
  Trial: failure benchmark= time=
llamaops.agent.checks.link:
  Link: detail fix= verdict= severity= where=
llamaops.agent.errors:
  Exit: ''
  Problem: place cause hint details=
  Failure: code
  Unfit: place cause hint details=
  refusal: place cause hint details=
  refuse_if_any: problems
  as_failure: error
  did_you_mean: word choices
llamaops.agent.gguf:
  Tensor: shape size
  Header: keys tensors is_whole
  read: file size
  model_keys: path
llamaops.agent.handbuilt.reading:
  Profile: values ignored
  Reading: container project folder address image models_dir cards active profiles keepers other_guards notes api_key
llamaops.agent.nvidia.cards:
  PciCard: address device_id bound_to=
  PciCard.generation: null
  Module: version flavour
  Module.branch: null
llamaops.agent.nvidia.driver:
  Facts: cards kernel installed loaded libraries nouveau is_proxmox has_persistence can_persist
  Facts.headers_for: kernel
  Course: install= reboot=
llamaops.agent.nvidia.toolkit:
  Facts: module has_toolkit has_compose has_upstream_docker docker_runs containers unprivileged no_cgroups
llamaops.agent.probe.api:
  Api: url key=
  Api.headers: null
  Api.request: path timeout body=
  Api.discreet: reply
  Api.workload: timeout
  Workload: requests slots= counters=
  Slot: task busy prompt_done= decoded= cap= has_line_break=
  Workload.decodes: null
  Workload.generated: null
  Workload.prompt_speed: null
  Workload.signs: null
  Workload.has_served_others: before ours
  Api.slots: timeout
llamaops.agent.probe.gpu:
  Card: name= driver= used= total= fault=
  Presence: vram holds_nodes admission=
llamaops.agent.probe.health:
  Health: verdict profile= question= answer= speed= baseline= vram_used= vram_total= rival= fix=
  Health.pace: null
  Health.vram: null
  Health.exchange: null
  Health.of: evidence profile= baseline= * ours=
llamaops.agent.probe.judge:
  Evidence: process= service= activity= detail= card= presence= answers= speeds= floor= rival= obstacle= checks_gpu= checks_speed=
  judge: evidence
llamaops.agent.probe.questions:
  Answer: question reply content= reasoning= finish= nan= tokens= speed=
  Question: prompt expected= exact= subject=
llamaops.agent.probe.verdict:
  Verdict: name reason
  Verdict.healthy: null
  Verdict.is_fault: null
llamaops.agent.profile.command:
  Dialect: spec_draft= load_mode=
  Dialect.from_help: text
  derive: name values
  local_address: host
  arguments: values dialect
  compose_command: dialect
llamaops.agent.profile.dotenv:
  Entry: line key value
  parse: text place
  values: text
  dumps: assignments
  quote: value
llamaops.agent.profile.keys:
  Key: name flag type help default=
llamaops.agent.profile.reader:
  read: text place
  same: one other
llamaops.agent.profile.recognise:
  Recognised: values aside
  recognise: args env
llamaops.agent.profile.types:
  Type: description normalise
  whole: low high=
  tokens: low
  number: high
  choice: ''
  pattern: description regex change=
  is_path: model
llamaops.agent.progress:
  Event: status text= details=
  to_journal: event
  listen: listener
  report: status text= details=
  Reminder: status every=
  counted: number noun
  size: count
  duration: seconds
llamaops.agent.proxmox.config:
  ContainerConfig: text
  ContainerConfig.read: vmid
  ContainerConfig.digest: null
  ContainerConfig.entries: section=
  ContainerConfig.option: key
  ContainerConfig.raw: key
  ContainerConfig.is_on: key
  ContainerConfig.holds: line
  ContainerConfig.with_lines: lines
llamaops.agent.proxmox.devices:
  Device: path major minor
  Device.state: root=
llamaops.agent.proxmox.host:
  Facts: config guest_running devices
llamaops.agent.pull:
  Copy: path text base executable=
llamaops.agent.release.change:
  Offer: template profiles first_profile first_image
  HubAccess: endpoint token=
  Request: action profile= image= release= no_cache= most_loss= preflight_only= force= now= accept_slower=
  Change: request who offer hub recipe
  Recipe: dockerfile repository cuda_version space_gib
llamaops.agent.release.done:
  Done: release image health downtime outcomes shifts= trial= preflight_only=
llamaops.agent.release.record:
  Image: name= ref= commit= id= dialect=
  Image.tag: null
llamaops.agent.release.survey:
  Survey: outcomes profile notes standing locked_by
llamaops.agent.resources.base:
  Outcome: label differences disruption= reloads= new=
  Outcome.announce: ''
llamaops.agent.resources.containers:
  Container: vmid devices=
  Container.label: null
  Container.expected: ''
  Container.actual: ''
  Container.disruption: actual
  Container.fix: actual
  ConfigLines: vmid content digest
  ConfigLines.label: null
  ConfigLines.expected: ''
  ConfigLines.actual: ''
  ConfigLines.fix: actual
  ContainerOptions: vmid options os_template= template_storage= ssh_keys=
  ContainerOptions.label: null
  ContainerOptions.expected: ''
  ContainerOptions.actual: ''
  ContainerOptions.disruption: actual
  ContainerOptions.fix: actual
llamaops.agent.resources.converge:
  Plan: steps handlers
  Step: resource notify=
  Plan.for_a_look: ''
llamaops.agent.resources.files:
  Directory: path mode=
  Directory.expected: ''
  Directory.actual: ''
  Directory.fix: actual
  File: path mode= content= show= edits=
  File.expected: ''
  File.for_a_look: ''
  Fingerprint: path mode checksum
  Fingerprint.expected: ''
  Fingerprint.actual: ''
  Fingerprint.fix: actual
  File.actual: ''
  File.fix: actual
llamaops.agent.resources.nvidia:
  Driver: version url module=
  Driver.label: null
  Driver.expected: ''
  Driver.actual: ''
  Driver.disruption: actual
  Driver.fix: actual
llamaops.agent.resources.services:
  Package: name
  Package.label: null
  Package.expected: ''
  Package.actual: ''
  Package.fix: actual
  Unit: name started=
  Unit.label: null
  Unit.expected: ''
  Unit.actual: ''
  Unit.state_of: unit
  Unit.fix: actual
  Command: argv creates= devices= unless= title=
  Command.label: null
  Command.expected: ''
  Command.actual: ''
  Command.fix: actual
llamaops.agent.settings:
  Node: stack_dir models_dir devices probe floor_share stall_seconds drain_seconds postboot_delay postboot_always_restart probe_interval restart_budget budget_window name= interval= observe_only= restart_docker=
    probe_after_traffic= runaway_tokens= webhook_format= alert_command= metrics_file= engine=
  Guarded: engine url models restart check_gpu longest_request
  Node.compose_file: null
  Node.env_file: null
  Node.secrets_file: null
  Secrets: api_key= webhook= heartbeat=
llamaops.agent.standing:
  Summary: verdict age
llamaops.agent.systemd:
  UnitState: name enabled active sub stale
llamaops.agent.web:
  Reply: status= text= trouble=
  Reply.get: ''
  Reply.text_at: ''
llamaops.agent.wire:
  encode: value
  decode: cls data
  decode_as: hint data name=
llamaops.cli:
  namespace: null
  collection: ''
  main: ''
llamaops.config.briefing:
  device_paths: node
  node_settings: node
  offer: node
  hub: node
  change: node request
  dockerfile: node
  operator_name: ''
llamaops.config.candidates:
  Candidate: settings profile
  Candidate.text: ''
  every: profile variations
  with_settings: profile words
  new_file: folder name
llamaops.config.defaults:
  of_roles: folder names= place=
  role_files: folder role name
llamaops.config.extras:
  Extra: path text mode
  Extra.show: null
  home: folder
  read: folder
llamaops.config.files:
  Folder: inventory
  Folder.root: null
  Folder.search: kind
  Folder.profiles: ''
  typed: text
  shown: path
  read_text: path limit_kib
  spelled: name known
llamaops.config.groups:
  Group: parents= variables=
  Groups: path is_ours
  Groups.names: null
  Groups.members: group
  Groups.variables: host
llamaops.config.inventory:
  Host: name settings written folder
  Host.variables: null
  Host.through_pct: null
  Host.by_way_of_pct: ''
  Host.target: null
  Inventory: path proxmox nodes groups
  Inventory.moved_to: root
  Inventory.host_of: node
  Inventory.guests_of: host
  Inventory.select: pattern
  load: path
llamaops.config.location:
  Location: path is_fallback=
  Location.folder: null
  locate: option
llamaops.config.plans:
  for_node: node offered kept * force=
  for_takeover: node kept
  for_guard: node kept
  for_sync: node offered * force
  for_driver: host guests
  for_passthrough: node facts
llamaops.config.profiles:
  Profile: name path values
  Profile.args: null
  Profile.env: templates
  read: path
  named: folder name place=
  named_or_at: folder name
  with_values: text values
  require_usable_name: name place
  readable: folder
  every: folder
llamaops.config.provisioning:
  for_driver: host found course
  for_persistence: host found course
  hostname: node
  sizes: node
  for_container: node existing
  for_python: node
  for_guest: node found * in_container
llamaops.config.roles:
  plan: folder names variables
llamaops.config.scaffold:
  NewFile: path text secret=
  NewFile.is_taken: ''
  NewFile.write: ''
  inventory: document
  as_yaml: document
  api_key: inventory_folder node key
  editor_schema: ''
  adopted_profile: profile source
llamaops.config.schema:
  Settings: '* ansible_host= ansible_user= ansible_port= ansible_ssh_private_key_file= ansible_ssh_common_args= ansible_python_interpreter= lxc_host= lxc_vmid= lxc_hostname= lxc_cores= lxc_memory_mib= lxc_disk_gib=
    lxc_startup lxc_unprivileged lxc_template lxc_template_storage lxc_storage lxc_bridge lxc_ip lxc_gateway= lxc_ssh_public_key_file= nvidia_driver_version nvidia_module_type= nvidia_driver_url nvidia_toolkit_url
    nvidia_cards nvidia_modules llama_profile llama_ref llama_image= llama_repository llama_dockerfile llama_cuda_version= llama_build_gib llama_docker_packages llama_adopted= llama_dir llama_models_dir
    llama_extra_roles= llama_api_key_env= llama_api_key_command= llama_hf_token_env= llama_hf_token_command= llama_hf_endpoint= llama_probe llama_floor_share llama_stall_seconds llama_drain_seconds llama_postboot_delay
    llama_postboot_always_restart llama_log_size llama_log_files watchdog_interval watchdog_probe_interval watchdog_restart_budget watchdog_budget_window watchdog_probe_after_traffic= watchdog_runaway_tokens
    watchdog_observe_only watchdog_restart_docker watchdog_webhook_url= watchdog_webhook_url_env= watchdog_webhook_url_command= watchdog_webhook_format watchdog_alert_command= watchdog_heartbeat_url= watchdog_heartbeat_url_env=
    watchdog_heartbeat_url_command= watchdog_metrics_file watchdog_engine= watchdog_engine_url= watchdog_models= watchdog_restart_command= watchdog_check_gpu watchdog_longest_request'
  description: key
  validate: variables
llamaops.config.secrets:
  for_node: node
  hub_token: node
llamaops.config.templates:
  Templates: folder
  Templates.file: name variables place=
  Templates.text: source variables place
llamaops.config.values:
  shaped: regex description tidy=
  whole: low= high=
  number: low= high=
  seconds: low=
  listing: item least=
  words: item=
  any_case: schema
  choice: ''
llamaops.config.yamlfile:
  Located: place=
  Located.where: key
  Located.overlay: other
  Located.section: key
  Located.lowered: is_ours
  load: path
llamaops.operations.adopt:
  Adoption: reading profile files
  find_container: run host
  read: run node container
llamaops.operations.bench:
  AnyServer: api capacity patience model=
  AnyServer.probe: ''
  AnyServer.examine: '* must_be_idle='
  at_url: api wish model context patience
  earlier: kept name flag
  last_like: kept benchmark
  require_clean: benchmark least_speed
llamaops.operations.change:
  perform: run node request
  rehearse: run node request
  launch: run node change
  attach: run node
  cancel: run node
  wanted_image: ref name
llamaops.operations.deploy:
  Deployed: outcomes= survey= health= standing= skipped=
  Deployed.changes: null
  Deploy: run node request
  Deploy.preview: ''
  Deploy.clear: ''
  Deploy.apply: ''
  require_healthy: node health
llamaops.operations.doctor:
  Finding: layer severity message fix where
  Diagnosis: sound= everything= health=
  Diagnosis.of: severity
  Diagnosis.findings: null
  Doctor: run node * before_reboot=
  Doctor.examine: ''
  Doctor.write_bundle: path
llamaops.operations.guard:
  DeployGuard: run node * force
  DeployGuard.preview: ''
  DeployGuard.clear: ''
  DeployGuard.apply: ''
llamaops.operations.init:
  Answers: proxmox address vmid= name= user= ssh_args= profile= api_key=
  Answers.node: null
  files: root answers
  trial: root answers
  test_connection: run
llamaops.operations.probe:
  api_at: url
  probe_url: url seconds model * exact_ok
llamaops.operations.provision:
  Provisioned: outcomes= survey= health= standing= skipped= reboot=
  Provision: run node * may_reboot
  Provision.preview: ''
  Provision.apply: ''
llamaops.operations.reboot:
  host: run target node
  container: run through node
  refuse_if_locked: run machine
llamaops.operations.render:
  render: inventory nodes out
llamaops.operations.run:
  Run: inventory operator
  Operator: ''
  Operator.tell: host event
  Operator.require_consent: host action
  Run.say: host status text details=
  Run.on: host
  Run.is_on: host
  Run.expect_deploy: node
  Run.rejoin: host old_boot=
  Run.leave: host
  Run.close: ''
llamaops.operations.shell:
  ssh_command: inventory node command
llamaops.operations.sync:
  Update: file text source conflict
  Update.outcome: null
  push: run node * force check
  pull: run node * force check
llamaops.operations.takeover:
  Takeover: run node change container
  Takeover.survey: ''
  Takeover.perform: secrets
  Takeover.finish: ''
llamaops.operations.threads:
  start: work
  each: work items at_once
  on_main: errand
llamaops.operations.tune:
  Tried: candidate trial
  Tried.figures: case
  Tried.speed: null
  Tried.speed_when_full: null
  Tried.vram_mib: null
  Tried.spare: null
  Tried.context: null
  Sweep: run node candidates * now
  Sweep.perform: '* fresh'
  recommend: tried spare * for_speed
llamaops.operations.validate:
  Validation: links verdict health
  Validation.broken: null
  validate: run node reboot_first
llamaops.remote.connection:
  NoAnswer: name cause hint details=
  connect: name route prompts
  close: connection
llamaops.remote.hostkeys:
  Entry: file marker kind key
  KnownHosts: name route prompts
  KnownHosts.preferring_known: algorithms
  KnownHosts.missing_host_key: client hostname key
  learn: route keys
llamaops.remote.identities:
  public_keys: route
  Identities: route prompts
  Identities.get_sources: ''
llamaops.remote.program:
  source: ''
  packed: ''
llamaops.remote.session:
  Session: name connection python prompts on_event
  Session.call: function
  Session.preload: modules
  Session.close: ''
llamaops.remote.target:
  Prompts: ''
  Prompts.trust: question
  Prompts.password: prompt
  Target: name destination options folder
  Route: hostname port user timeout identity_files identities_only agent_socket known_as known_hosts proxy_command jump
  Unattended: ''
  Unattended.trust: question
  Unattended.password: prompt
  resolve: target jumps_left=
