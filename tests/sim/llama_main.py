"""llama-server from its command line until it has loaded its model."""

import re
from signal import SIGKILL

from tests.sim import bugs, network, nvidia
from tests.sim.llama_api import Api
from tests.sim.llama_engine import Engine
from tests.sim.llama_router import Router
from tests.sim.models import Model
from tests.sim.scheduler import scheduler

# Each flag that takes a value, with its other spellings.
WITH_VALUE = """
    -m,--model -hf --host --port --alias --device -c,--ctx-size -n -ngl -ot -fa -b,--batch-size -ub
    -t,--threads -tb -np,--parallel --poll -ctk -ctv --ctx-checkpoints --cache-ram --spec-type
    --reasoning --mmproj --fit --api-key --api-key-file --sleep-idle-seconds --temp --top-k --seed
    --chat-template-file -md,--model-draft --lora --hf-repo-draft --cache-reuse --slot-save-path -sm -ts
    --models-preset --models-dir --models-max -lv,--verbosity --tools --pooling --timeout
"""
SWITCHES = """
    --metrics --jinja --no-jinja --no-mmproj --embeddings --reranking --no-host --mmproj-auto
    --version --help --list-devices -v --webui-mcp-proxy --connect --skip-chat-parsing --no-cache-prompt
    --no-webui --no-models-autoload --log-disable
"""
PROJECTORS = 5300  # about the first build whose server has --no-mmproj
FIRST_BUILDS = {"lfm3": 11000, "unheard-of": 10**6}  # of the architectures that not all know
KV_BYTES = 16 * 1024  # for each token of context
RENAMED_DRAFT_FLAGS, RENAMED_LOAD_FLAGS = 9000, 11000  # the first builds with the new names


class BadArgument(Exception):
    pass


def llama_server(args, build):
    """The main thread of the process. Faults are set on its `engine` and its `api`."""
    process = scheduler.process
    is_shut_out = process.container and process.container.has_lost_the_card
    if process.container and (library := process.container.image.lacks):
        print(f"load_backend: {library}: cannot open shared object file: No such file or directory")
        is_shut_out = True
    cards, nodes = ({}, ()) if is_shut_out else process.machine.card.offer(process)
    if not cards and isinstance(process.machine.card, nvidia.Card):
        print("ggml_cuda_init: failed to initialize CUDA: no CUDA-capable device is detected")
    if "--list-devices" in args:
        print("Available devices:")
    for name, address in cards.items():
        if "--list-devices" in args or not address:
            print(
                f"  {name}: {'A card' if address else 'llvmpipe (LLVM 15.0.6, 256 bits)'} (1 MiB)"
            )
    try:
        given = _parse(args, build, devices={"none", *cards})
        options = _variables(process.env) | given
    except BadArgument as error:
        return f"error: {error}"
    if "--help" in options:
        return print("--ctx-size N", *_flags(build), sep="\n")
    if options.keys() & {"--version", "--list-devices"}:
        return print(f"version: {build}\nbuilt with GNU")

    keys, is_router = _keys(process, options), not {"-m", "-hf"} & options.keys()
    if is_router:
        api = Router(
            options, given, keys, build, _flags(build), lambda args: llama_server(args, build)
        )
    else:
        api = Api(options, keys, build)
    process.api = api
    port = int(options.get("--port", 8080))
    try:
        network.listen(((process.container and process.container.ports) or {}).get(port, port), api)
    except OSError:
        return f"0.00.000.000 E srv         start: couldn't bind HTTP server socket, port: {port}"
    if is_router:
        preset = _read(process, options.get("--models-preset", "/none")).decode()
        if build < RENAMED_DRAFT_FLAGS and "--alias" in options and preset.count("\n[") > 1:
            return "main: failed to initialize router models: alias conflicts with another alias"
        return api.serve(preset)
    return _load_and_serve(process, options, cards, nodes)


def _load_and_serve(process, options, cards, nodes):
    api, port = process.api, options.get("--port", 8080)
    path, model = _find_model(process, options)
    named = re.search(rb"(?s)general\.architecture.{12}([\w-]+)", _read(process, path))
    if named and FIRST_BUILDS.get(name := named[1].decode(), 0) > api.build:
        cause = f"error loading model: unknown model architecture: '{name}'"
        return f"0.00.000.000 E llama_model_load: {cause}"
    if not model:
        return (
            "0.00.000.000 E llama_model_load: error loading model: the file is missing or cut short"
        )
    head = options.get("--spec-type", "none").partition(",")[0].removeprefix("draft-")
    has_head = bool({"-md", "--hf-repo-draft"} & options.keys()) or _has_head(process, path, head)
    if head == "mtp" and not (model.has_mtp or has_head):
        return "0.00.000.000 E srv    load_model: failed to create MTP context"
    process.engine = engine = Engine(process, model, options)
    engine.drafts = has_head or head == "mtp" or head.startswith("ngram")
    template = _read(process, options.get("--chat-template-file", "/none")).decode()
    engine.bug = bugs.of_flags(options, template)
    if process.container:
        engine.bug = engine.bug or process.container.image.bug
        engine.slowness = process.container.image.slowness
        engine.answers_garbage |= process.container.image.answers_garbage
    if cards and options.get("--device") != "none":
        names, card = options.get("--device", ",".join(cards)).split(","), process.machine.card
        used = _split([cards[name] for name in names if cards[name]], options)
        needed = (model.weights_mib + engine.context * KV_BYTES // 2**20) * bool(used)
        if any(card.used_mib(it) + needed / len(used) > card.total_mib for it in used):
            return "ggml_backend_cuda_buffer_type_alloc_buffer: cudaMalloc failed: out of memory"
        process.open_devices, process.vram_mib, process.cards = nodes, needed, used
    engine.load()
    steps = (
        ("server_run_i: ", "server_on_li: ")
        if engine.is_release
        else ("main: ", "main: server is ")
    )
    for step, line in zip(steps, ("model loaded", f"listening on http://:{port}"), strict=True):
        print(f"0.00.000.000 I srv  {step}{line}")
    api.engine, api.model_path = engine, path
    process.on_terminate = lambda: _clean_up(process)
    return engine.serve()


def _clean_up(process):
    """A hung main thread never comes to see the signal."""
    if not process.engine.is_wedged:
        print("0.00.000.000 I srv    operator(): cleaning up before exit...")
        process.exit(0 if not process.engine.is_busy else -SIGKILL)


def _flags(build):
    """Each spelling that the build knows, and its first name if it takes a value."""
    old, new = "--draft-max --draft-min", "--spec-draft-n-max --spec-draft-n-min"
    valued = f"{WITH_VALUE} {new if build >= RENAMED_DRAFT_FLAGS else old}"
    switches = f"{SWITCHES} --mlock --mmap --no-mmap" if build < RENAMED_LOAD_FLAGS else SWITCHES
    valued += " --load-mode" if build >= RENAMED_LOAD_FLAGS else ""
    groups = [group.split(",") for group in valued.split()]
    switches = switches.replace("--no-mmproj", "") if build < PROJECTORS else switches
    return {name: it[0] for it in groups for name in it} | dict.fromkeys(switches.split())


def _parse(args, build, devices):
    known, options, words = _flags(build), {}, iter(args)
    for word in words:
        if word not in known:
            raise BadArgument(f"invalid argument: {word}")
        options[known[word] or word] = next(words, "") if known[word] else ""
        if word == "--device" and not set(options[word].split(",")) <= devices:
            raise BadArgument(f"invalid device: {options[word]}")
    return options


def _variables(env):
    named = {
        "SPLIT_MODE": "-sm",
        "TENSOR_SPLIT": "-ts",
        "DEVICE": "--device",
        "CTX_SIZE": "-c",
        "MODEL": "-m",
        "LOAD_MODE": "--load-mode",
    }
    return {flag: env[f"LLAMA_ARG_{it}"] for it, flag in named.items() if f"LLAMA_ARG_{it}" in env}


def _split(cards, options):
    """The cards that get a part of the model."""
    if options.get("-sm") == "none":
        return cards[:1]
    shares = map(float, re.split("[,/]", options.get("-ts") or ",".join("1" * len(cards)) or "1"))
    return [card for card, share in zip(cards, shares, strict=False) if share]


def _read(process, path):
    real = process.machine.disk(process.container.on_the_node(path) if process.container else path)
    return real.read_bytes() if real.is_file() else b""


def _keys(process, options):
    keys = options.get("--api-key", process.env.get("LLAMA_API_KEY", "")).split(",")
    if file := options.get("--api-key-file"):
        keys += _read(process, file).decode().split()
    return set(filter(None, keys))


def _has_head(process, model_path, kind):
    folder = process.container.on_the_node(model_path) if process.container else model_path
    return any(process.machine.disk(folder).parent.glob(f"{kind}-*.gguf"))


def _find_model(process, options):
    """With -hf, it looks in the cache's selected snapshot, as it does when it is offline."""
    if not (path := options.get("-m")):
        repository, _, quant = options["-hf"].partition(":")
        folder = f"{process.env['LLAMA_CACHE']}/models--{repository.replace('/', '--')}"
        snapshot = f"{folder}/snapshots/{_read(process, f'{folder}/refs/main').decode()}"
        real = process.machine.disk(process.container.on_the_node(snapshot))
        found = (
            file
            for file in real.glob(f"**/*{quant or 'Q8_0'}*.gguf")
            if not re.match("mtp-|dflash-", file.name)
        )
        files = sorted(str(file.relative_to(real)) for file in found)
        path = f"{snapshot}/{''.join(files[:1])}"
    shard = re.fullmatch(r"(.*)-00001-of-(\d{5})\.gguf", path)
    is_whole = not shard or _read(process, f"{shard[1]}-{shard[2]}-of-{shard[2]}.gguf")
    return path, is_whole and Model.read(_read(process, path))
