"""Every task: its name, the module in `cli/handlers/` that holds its body, its help and its flags."""

from llamaops.cli import flags
from llamaops.cli.command import command
from llamaops.cli.flags import (
    CHECK,
    DIFF,
    HOST,
    INVENTORY,
    JSON,
    MARKDOWN,
    NOW,
    ONE_BY_ONE,
    PARALLEL,
    PLOT,
    RELEASE,
    VERBOSE,
    YES,
    Flag,
)

# fmt: off
PROFILE_OR_FILE = Flag("name", "A profile's name, or the path of a .env file.", kind="positional")
MODEL = Flag("model", "Only this model, of a profile that serves several.", "")
FULL = Flag("full", "Also check what clients ask: tool calls, streams, schemas and more.", False)
MEMORY = (
    Flag("vram", "The VRAM to fit in, such as 12G, or 24G,12G for two cards. Default: the node's", parse=flags.sizes),
    Flag("ram", "The RAM to fit in. Default: the node's", parse=flags.size),
    Flag("local", "Ask the model hub from this machine, and connect to no node.", False),
)
NEW_FOLDER = (
    Flag("dir", "The folder to create.", "."),
    Flag("proxmox", "The Proxmox host's address or ssh alias. Leave it out for a plain machine.", ""),
    Flag("address", "The node's address or ssh alias. Leave it out to go through `pct exec`.", ""),
    Flag("name", "The node's name. Default: lxc and its ID, or llama on a plain machine", ""),
    Flag("user", "The SSH user.", "root"),
    Flag("ssh_args", "More options for ssh, as in --ssh-args='-F FILE'.", ""),
)

SETUP = (
    command(
        "init", "setup", "Setup: create a folder for your inventory and profiles. It overwrites nothing.",
        *NEW_FOLDER,
        Flag("vmid", "The container's ID. Default: 1004, or the next that is free", parse=flags.whole()),
        Flag("profile", "The first profile, which is copied for you to edit. Default: one that fits the host", ""),
        Flag("api_key", "Create an API key, in a file that git ignores. Default: yes", True),
        Flag("gpu", "The kind of card: nvidia, amd, intel or none. Default: what the host has", ""),
        Flag("connect", "Connect, to propose what suits the host. Default: yes", True),
        JSON,
    ),
    command(
        "adopt", "setup", "Setup: read a stack that you built by hand, and write its inventory and profiles.",
        *NEW_FOLDER,
        Flag("vmid", "The container's ID, if several run llama-server.", parse=flags.whole()),
        Flag("container", "The Docker container's name, if several run llama-server."),
        *ONE_BY_ONE,
    ),
    command(
        "provision", "setup", "Setup: install the GPU driver, create the container, and install Docker in it.",
        CHECK, DIFF, Flag("reboot", "Reboot the host if that is needed, and continue. It asks first.", False),
        Flag("upgrade_driver", "Replace a working driver with the inventory's, on the host and in its nodes. It asks first.", False),
        YES, VERBOSE, *PARALLEL,
    ),
    command(
        "validate_reboot", "verify", "Setup: check every step of the boot, from the driver to the speed.",
        Flag("reboot", "Reboot the guest or the host first. It asks.", parse=flags.choice("guest", "host")),
        YES, *PARALLEL,
    ),
)

EVERYDAY = (
    command(
        "status", "server", "Everyday: show the server's address, profile and last verdict. Asks the model nothing.",
        *PARALLEL, writes=False,
    ),
    command(
        "health", "verify", "Everyday: ask the model a question, and check its answer, GPU use and speed.",
        FULL,
        Flag("depth", "Also recall a code word from this depth, such as 32K. With no value: as deep as clients go.", parse=flags.tokens_if_any, kind="optional value"),
        MODEL, *PARALLEL, writes=False, engines=True,
    ),
    command(
        "deploy", "deploy", "Everyday: apply your inventory and profiles, and verify the server.",
        CHECK, DIFF, VERBOSE, *RELEASE, engines=True,
    ),
    command(
        "add_profile", "sizing", "Everyday: write a profile for a model, sized to fit the node. It reads only headers.",
        Flag("model", "owner/repository, with or without :quant, its address at Hugging Face, or a local .gguf file.", kind="positional"),
        Flag("name", "The profile's name. Default: the model's"), *MEMORY, *ONE_BY_ONE,
    ),
    command(
        "switch_profile", "release", "Everyday: serve another profile. If it fails, the old one is restored.",
        Flag("name", "The profile, as `profiles` lists it.", kind="positional"), *RELEASE,
    ),
    command(
        "rollback", "release", "Everyday: go back to an earlier release, and verify it.",
        Flag("to", "A release number from `history`. Default: the previous release", parse=flags.whole()),
        Flag("build", "Go back only to the previous build, and keep today's profile.", False), *RELEASE,
    ),
    command(
        "logs", "server", "Everyday: show the server's log.",
        Flag("follow", "Keep printing until the server stops, or until Ctrl-C.", False),
        Flag("tail", "How many lines to start with.", "100", flags.whole()),
        MODEL, HOST, INVENTORY, writes=False,
    ),
    command(
        "doctor", "verify", "Everyday: find what is broken, from the card up, and show the fix.",
        Flag("before_reboot", "Only check whether the server will work after the next boot.", False),
        Flag("bundle", "Also write a support archive (.tar.gz) that holds no secrets."),
        *PARALLEL, writes=False,
    ),
)

CHANGES = (
    command(
        "upgrade", "release", "Serve the same profile from another build of llama.cpp. Default: the newest of what it follows",
        Flag("ref", "A llama.cpp tag, branch or commit to build."),
        Flag("image", "A published image to use."),
        Flag("compare", "Measure both builds, also at depth, and roll back if the new one is worse.", False),
        Flag("max_loss", "The percentage of speed that --compare may lose. Default: 10", parse=flags.percentage),
        *RELEASE,
    ),
    command(
        "rebuild", "release", "Build the same commit again, or pull the same image name again.",
        Flag("no_cache", "Do not use Docker's build cache.", False), *RELEASE,
    ),
    command("restart", "release", "Restart the server from the node's .env, and verify it.", *RELEASE),
    command("start", "release", "Start the server if it is not running, and verify it.", *RELEASE),
    command("attach", "release", "Follow the running change, or replay the last one.", *ONE_BY_ONE, writes=False),
    command("cancel", "release", "Cancel the running change, and restore the old release.", *ONE_BY_ONE),
    command(
        "stop", "server", "Stop the server. It stays stopped, even after a reboot, until `start` or the end of --for.",
        Flag("for_", "Start it again after this time, such as 45m or 2h. A week at most.", parse=flags.duration),
        NOW, YES, *ONE_BY_ONE,
    ),
)

FILES = (
    command(
        "history", "server", "List changes, incidents and restarts, or show the speed or the usage over time.",
        Flag("last", "How many entries to show.", "20", flags.whole()),
        Flag("speed", "Show the speed over time, with releases, reboots and incidents.", False),
        Flag("usage", "Show the clients' requests, tokens, errors and deepest prompt, by day and model.", False),
        Flag("days", "With --speed or --usage: only the last so many days. Default with --usage: 30", parse=flags.whole(1, 36500)),
        PLOT, *PARALLEL, writes=False, engines=True,
    ),
    command("config", "server", "Show the node's Compose configuration, with the API key hidden.", *PARALLEL, writes=False),
    command(
        "ssh", "server", "Open a shell on a node or a Proxmox host.",
        Flag("command", "Run this shell command instead."), HOST, INVENTORY,
    ),
    command(
        "sync", "files", "Copy your profiles and files/ to the node, or back. The server is not touched.",
        Flag("pull", "Copy the node's edits into your folder, and record the profile and build that it serves.", False),
        Flag("include", "With --pull: also take this file, which llamaops did not put there. May be repeated.", kind="repeated"), CHECK,
        Flag("force", "Overwrite the other side's edit. A backup is kept.", False), VERBOSE, *ONE_BY_ONE,
    ),
    command("prune", "files", "Delete the downloaded models, images and build cache that nothing needs.", CHECK, YES, *ONE_BY_ONE),
    command(
        "uninstall", "files", "Remove llamaops from a node, and leave a plain Compose stack that starts at boot.",
        Flag("purge", "Also remove the stack, the history, and the models and images that llamaops fetched.", False),
        CHECK, YES, *ONE_BY_ONE, engines=True,
    ),
    command(
        "render", "files", "Write the files of a first deploy to a local folder, without secrets.",
        Flag("out", "The folder to write to. Each host's files go under OUT/HOST."),
        Flag("target", "compose for a node's own files, or kubernetes for manifests.", "compose", flags.choice("compose", "kubernetes")),
        Flag("profile", "With --target kubernetes: the profile. Default: that of the first deploy", ""),
        flags.ACCEPT_LOSS,
        *ONE_BY_ONE,
    ),
    command("profiles", "profiles", "List your profiles and the shipped ones.", INVENTORY, JSON, writes=False),
    command(
        "show_profile", "profiles", "Check a profile, and show its values and llama-server's arguments.",
        PROFILE_OR_FILE, INVENTORY, JSON, writes=False,
    ),
)

MEASURING = (
    command(
        "probe", "verify", "Check the answer of any OpenAI-compatible server. Needs no inventory and no SSH.",
        Flag("url", "The server's address. An API key is read from LLAMA_API_KEY."),
        Flag("timeout", "Seconds to wait for an answer.", "60", flags.number("seconds")),
        Flag("model", "The model to ask, on a server that has several.", ""),
        Flag("exact_ok", "Require the single word OK. Healthy small and thinking models fail this.", False),
        FULL,
        JSON, writes=False,
    ),
    command(
        "bench", "measure", "Measure prompt and generation speed.",
        Flag("cases", "Which cases to run.", "short,long,sustained", flags.comma_list(flags.choice("short", "long", "sustained"))),
        Flag("depth", "Tokens of the long prompts, such as 4K,32K. Default: 4K, or half the context", parse=flags.comma_list(flags.tokens)),
        Flag("concurrency", "Requests at once, such as 1,2.", "1", flags.comma_list(flags.whole(1, 64))),
        Flag("runs", "How many times to run each case.", "3", flags.whole(1, 100)),
        Flag("tokens", "The longest answer of the sustained case.", "1024", flags.tokens),
        Flag("compare", "Compare with the profile's last run. Or name a run, profile, build or JSON file.", kind="optional value"),
        Flag("min_tps", "Exit 1 if any case generates slower than this.", parse=flags.number("tokens a second")),
        Flag("list_", "List the runs that are saved on the node, and measure nothing.", False),
        Flag("show", "Show a saved run, named as for --compare, and measure nothing."),
        Flag("url", "Benchmark any OpenAI-compatible server from here. An API key is read from LLAMA_API_KEY."),
        Flag("model", "The model, on a server that has several. Default on a node: the first", ""),
        Flag("context", "With --url: the context size. Default: what the server says, or 4K", parse=flags.tokens),
        Flag("timeout", "With --url: seconds that a request may stay silent.", "300", flags.number("seconds")),
        MARKDOWN, PLOT, *ONE_BY_ONE,
    ),
    command(
        "fit", "sizing", "Estimate a profile's VRAM and RAM, and the largest CTX that fits.",
        Flag("name", "A profile's name, the path of a .env file, or a model as for add-profile.", kind="positional"),
        Flag("set_", "Override a value, as in --set CTX=64K. May be repeated.", kind="repeated"),
        *MEMORY, Flag("file", "Read this local GGUF file, and connect to no node."),
        MODEL, *PARALLEL, writes=False,
    ),
    command(
        "tune", "measure", "Try a profile's settings on the node, and recommend the best. Clients are disrupted.",
        Flag("name", "The profile to start from.", kind="positional"),
        Flag("vary", "A key and its values, as in --vary CTX=32K,64K. Every combination is tried.", kind="repeated"),
        Flag("spare", "The percentage of VRAM that the recommendation leaves free.", "10", flags.percentage),
        Flag("prefer", "What matters more: context or speed.", "context", flags.choice("context", "speed")),
        Flag("save", "Save the recommendation as a profile of this name."),
        Flag("fresh", "Ignore the saved results, and try every combination again.", False),
        NOW, YES, MARKDOWN, PLOT, *ONE_BY_ONE,
    ),
)

WATCHDOG = (
    command("status", "watchdog", "Show the watchdog's last verdict, incident, restart budget and alerts.", *PARALLEL, writes=False, engines=True),
    command(
        "pause", "watchdog", "Stop the watchdog from probing, restarting and alerting for a while.",
        Flag("for_", "How long, such as 90s, 45m, 2h or 1d. A week at most.", "1h", flags.duration),
        *PARALLEL, engines=True,
    ),
    command("resume", "watchdog", "End a pause, and refill the restart budget.", *PARALLEL, engines=True),
    command("test_alert", "watchdog", "Send a test alert and a heartbeat from the node.", *PARALLEL, engines=True),
)
# fmt: on
GROUPS = {
    "Everyday": EVERYDAY,
    "Setup": SETUP,
    "Changing the server": CHANGES,
    "Records and files": FILES,
    "Measuring": MEASURING,
    "The watchdog": WATCHDOG,
}
