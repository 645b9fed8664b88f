"""How models are fetched."""

import hashlib

import pytest

from tests.sim.models import Model
from tests.sim.services import Repository

LARGE = Model(padding=3 * 2**20)
HUGE = Model(padding=32 * 2**20)  # for four connections
PARTIAL = "/opt/llama/models/models--acme--new/blobs/*.partial"


def test_a_private_model_needs_its_token_which_is_never_kept(deployed, inv):
    inv.profile("new", deployed.publish("acme/new", LARGE, token="hf_t0ken", bytes_a_second=10**5))
    assert "HF_TOKEN" in inv("switch-profile", "new", code=2).err
    switch = inv.start("switch-profile", "new", env={"HF_TOKEN": "hf_t0ken"})
    switch.await_line("fetching")
    arguments = [process.argv for process in deployed.node.processes.values()]
    assert "hf_t0ken" not in str([arguments, deployed.disk.contents("/run", "/var")])
    assert "hf_t0ken" not in switch.result().text


def cancel_half_way(world, inv):
    inv.profile("new", world.publish("acme/new", LARGE, bytes_a_second=10**5))
    switch = inv.start("switch-profile", "new")
    switch.await_line("1 MiB of 3 MiB")
    assert "the server is untouched" in inv("cancel").out
    assert "cancelled" in switch.result(2).err


def test_a_cancelled_download_goes_on_from_where_it_stopped(deployed, inv):
    cancel_half_way(deployed, inv)
    assert "(3 MiB, from 1 MiB)" in inv("switch-profile", "new").out
    assert deployed.hub.ranges[-1] > 2**19


@pytest.mark.full
def test_several_connections_share_a_file_and_each_is_resumed(deployed, inv):
    inv.profile("new", deployed.publish("acme/new", HUGE, bytes_a_second=2**17))
    switch = inv.start("switch-profile", "new")
    deployed.wait_until(lambda: deployed.hub.sent > 16 * 2**20)
    assert deployed.hub.connections == 4
    inv("cancel")
    switch.result(2)
    inv("switch-profile", "new")
    assert deployed.hub.sent < 39 * 2**20  # each attempt also reads 2 MiB of header
    assert len(deployed.disk.glob(PARTIAL.replace("*.partial", "*"))) == 1


@pytest.mark.parametrize("limit", [{"ignores_ranges": True}, {"most_connections": 1}])
def test_a_mirror_that_serves_one_stream(deployed, inv, limit):
    inv.profile("new", deployed.publish("acme/new", HUGE, bytes_a_second=2**20, **limit))
    inv("switch-profile", "new")
    assert deployed.hub.sent < 38 * 2**20


def test_a_download_that_an_older_version_began_is_continued(deployed, inv):
    inv.profile("new", deployed.publish("acme/new", LARGE))
    name = f"{hashlib.sha256(LARGE.file()).hexdigest()}.downloadInProgress"
    deployed.disk.write(PARTIAL.replace("*.partial", name), LARGE.file()[: 2 * 2**20])
    assert "(3 MiB, from 2 MiB)" in inv("switch-profile", "new").out


@pytest.mark.full
def test_the_image_is_built_while_the_model_downloads(world, inv):
    world.publish("acme/chat-GGUF", LARGE, bytes_a_second=3000)  # for 1050 s; a build takes 1200
    inv.node["llama_image"] = None
    deploy = inv.start("deploy")
    deploy.await_line("fetching")
    started = world.now
    deploy.result()
    assert 1200 < world.now - started < 1400


def test_a_download_that_does_not_match_its_checksum_is_thrown_away(deployed, inv):
    cancel_half_way(deployed, inv)
    with deployed.disk(*deployed.disk.glob(PARTIAL)).open("r+b") as file:
        file.write(b"x")
    assert "does not match its checksum" in inv("switch-profile", "new", code=2).err
    inv("switch-profile", "new")


def test_a_transfer_that_keeps_breaking_off_is_resumed_while_it_advances(deployed, inv):
    inv.profile("new", deployed.publish("acme/new", LARGE, breaks_after=2**18))
    inv("switch-profile", "new")
    inv.profile("other", deployed.publish("acme/other", breaks_after=0))
    assert "cannot be downloaded" in inv("switch-profile", "other", code=2).err


def test_a_split_model_on_a_later_page_of_the_listing_is_fetched_whole(deployed, inv):
    files = {f"other-{number}-Q8_0.gguf": b"x" for number in range(5)}
    files |= {
        f"Q4/m-Q4_K_M-0000{part}-of-00002.gguf": Model(padding=part).file() for part in (1, 2)
    }
    deployed.hub.repositories["acme/split"], deployed.hub.page_size = Repository(files), 2
    inv.profile("split", "MODEL=acme/split:Q4_K_M")
    assert inv("switch-profile", "split").out.count("fetching") == 2


@pytest.mark.parametrize("name", ["../../../../etc/x-Q4_K_M.gguf", "/etc/x-Q4_K_M.gguf"])
def test_a_hub_cannot_name_a_file_outside_the_repository(deployed, inv, name):
    deployed.hub.repositories["acme/evil"] = Repository({name: Model().file()})
    inv.profile("evil", "MODEL=acme/evil:Q4_K_M")
    before = deployed.disk.contents("/etc", "/opt")
    assert "outside the repository" in inv("switch-profile", "evil", code=2).err
    assert deployed.disk.contents("/etc", "/opt") == before


def test_a_model_that_is_here_needs_no_hub_and_a_new_upload_is_not_picked_up(deployed, inv):
    deployed.hub.is_down = True
    inv("restart")
    inv("switch-profile", "large")
    deployed.hub.is_down = False
    deployed.publish("acme/chat-GGUF", Model(has_nan=True))
    assert "fetching" not in inv("switch-profile", "small").out


@pytest.mark.full
def test_the_old_server_is_guarded_during_a_download(deployed, inv):
    inv.profile("new", deployed.publish("acme/new", LARGE, bytes_a_second=5000))
    switch = inv.start("switch-profile", "new")
    switch.await_line("fetching")
    server = deployed.server
    deployed.wait(120)
    assert (deployed.server, deployed.alerts) == (server, [])

    deployed.fault("cpu-fallback")
    deployed.await_alert("ended")
    assert deployed.remedies == [("restart", "ok")]
    assert switch.is_alive
    switch.result()


def test_fit_reads_a_header_on_the_hub_and_downloads_nothing(deployed, inv):
    inv.profile("remote", deployed.publish("acme/remote", Model(padding=8 * 2**20)))
    remote, here = (inv.json("fit", name) for name in ("remote", "small"))
    assert remote["parts"] == here["parts"]
    assert (remote["fits"], remote["largest_context"]) == (True, 32768)
    assert remote["room"]["vram"] == 6144 * 2**20
    assert deployed.disk.glob("/opt/llama/models/*remote*") == []
    assert not inv.json("fit", "remote", "--vram", "200", code=1)["fits"]

    deployed.hub.repositories["acme/remote"].files["model-Q4_K_M.gguf"] = Model().file()[:200]
    assert "its header is cut short" in inv("fit", "remote", code=2).err


@pytest.mark.full
def test_each_quant_is_the_one_served_though_lookalikes_are_cached(deployed, inv):
    speeds = {"m-BF16": 30, "m-F16": 40, "m-UD-Q8_0": 50, "m-Q8_0": 60, "MTP/mtp-m-Q8_0": 1}
    files = {f"{name}.gguf": Model(speed=speed).file() for name, speed in speeds.items()}
    deployed.hub.repositories["acme/many"] = Repository(files)
    for quant, speed in [(":BF16", 30), (":F16", 40), (":UD-Q8_0", 50), (":Q8_0", 60), ("", 60)]:
        inv.profile(f"p{quant[1:]}", f"MODEL=acme/many{quant}")
        inv("switch-profile", f"p{quant[1:]}")
        assert deployed.engine.model.speed == speed
    inv("switch-profile", "pF16")
    deployed.cut_power()
    deployed.wait_until(lambda: deployed.engine)
    assert deployed.engine.model.speed == 40


def test_a_separate_mtp_file_is_fetched_once_a_profile_drafts(deployed, inv):
    files = {"m-Q4_K_M.gguf": Model().file(), "mtp-m-Q8_0.gguf": Model(padding=1).file()}
    deployed.hub.repositories["acme/mtp"] = Repository(files)
    inv.profile("plain", "MODEL=acme/mtp:Q4_K_M")
    inv.profile("drafts", "MODEL=acme/mtp:Q4_K_M\nSPEC_TYPE=draft-mtp")
    assert "mtp-m" not in inv("switch-profile", "plain").out
    assert "mtp-m-Q8_0.gguf" in inv("switch-profile", "drafts").out


def test_a_gated_model_is_named_as_one(deployed, inv):
    inv.profile("new", deployed.publish("acme/new", is_gated=True))
    assert "Accept its terms" in inv("switch-profile", "new", code=2).err


def test_a_token_that_is_revoked_during_a_download_is_not_a_network_fault(deployed, inv):
    inv.profile(
        "new", deployed.publish("acme/new", LARGE, bytes_a_second=10**5, breaks_after=2**20)
    )
    switch = inv.start("switch-profile", "new")
    switch.await_line("fetching")
    deployed.hub.repositories["acme/new"].token = "another"
    assert "HF_TOKEN" in switch.result(2).err


def test_a_rate_limit_is_waited_out(deployed, inv):
    inv.profile("new", deployed.publish("acme/new"))
    deployed.hub.rate_limited_until = deployed.now + 280
    assert "rate limit" in inv("switch-profile", "new").out


def test_an_idle_connection_takes_the_piece_of_a_slow_one(deployed, inv):
    inv.profile(
        "new", deployed.publish("acme/new", HUGE, bytes_a_second=2**21, slow_once_from=2**24)
    )
    started = deployed.now
    inv("switch-profile", "new")
    assert deployed.now - started < 300  # that one would take over two hours


def test_a_models_folder_that_is_a_link_serves_each_of_two_lookalikes(world, inv):
    world.disk("/srv/disk/deep/models").mkdir(parents=True)
    world.disk("/opt/llama").mkdir(parents=True)
    world.disk("/opt/llama/models").symlink_to("../../srv/disk/deep/models")
    speeds = {"UD-Q4_K_M": 50, "Q4_K_M": 60}
    files = {f"m-{quant}.gguf": Model(speed=speed).file() for quant, speed in speeds.items()}
    world.hub.repositories["acme/two"] = Repository(files)
    for quant, speed in speeds.items():
        world.deploy(f"MODEL=acme/two:{quant}")
        assert world.engine.model.speed == speed


def test_a_draft_head_is_fetched_and_a_server_that_does_not_draft_is_refused(deployed, inv):
    inv.profile("drafts", "SPEC_TYPE=draft-dflash")
    assert "does not draft" in inv("switch-profile", "drafts", code=3).err
    files = {"m-Q4_K_M.gguf": Model().file(), "dflash-m-Q8_0.gguf": Model(padding=1).file()}
    deployed.hub.repositories["acme/head"] = Repository(files)
    inv.profile("drafts", "MODEL=acme/head:Q4_K_M\nSPEC_TYPE=draft-dflash")
    assert "dflash-m-Q8_0.gguf" in inv("switch-profile", "drafts").out
