# The tasks of 4902b61, with their flags.
adopt: address container dir host inventory json name proxmox ssh-args user vmid
attach: host inventory json
bench: cases compare concurrency context depth host inventory json list markdown min-tps model plot runs show timeout tokens url
cancel: host inventory json
config: forks host inventory json
deploy: accept-slower check diff force forks host inventory json now serial yes
doctor: before-reboot bundle forks host inventory json
fit: file forks host inventory json local name ram set vram
health: forks host inventory json
history: forks host inventory json last
init: address api-key connect dir json name profile proxmox ssh-args user vmid
logs: follow host inventory tail
probe: exact-ok json model timeout url
profiles: inventory json
provision: check diff forks host inventory json reboot yes
prune: check host inventory json yes
rebuild: accept-slower force forks host inventory json no-cache now serial yes
render: host inventory json out
restart: accept-slower force forks host inventory json now serial yes
rollback: accept-slower force forks host inventory json now serial to yes
show-profile: inventory json name
ssh: command host inventory
start: accept-slower force forks host inventory json now serial yes
status: forks host inventory json
stop: host inventory json now yes
switch-profile: accept-slower force forks host inventory json name now serial yes
sync: check force host inventory json pull
tune: fresh host inventory json markdown name now plot prefer save spare vary yes
upgrade: accept-slower compare force forks host image inventory json max-loss now ref serial yes
validate-reboot: forks host inventory json reboot yes
watchdog.pause: for forks host inventory json
watchdog.resume: forks host inventory json
watchdog.status: forks host inventory json
watchdog.test-alert: forks host inventory json
