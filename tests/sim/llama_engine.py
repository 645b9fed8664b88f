"""llama-server's main loop: slots, a queue, batches of prompt, and tokens."""

import itertools
import json
import math
from collections import Counter, deque
from os.path import commonprefix

from tests.sim import bugs
from tests.sim.scheduler import Signal, scheduler

AUTO_SLOTS = 4
RELEASE_BUILD = 11000  # from this number on, a build behaves as 1.0.0 does


def public_pages(build):
    """Those that need no API key."""
    return ("/health",) if build >= RELEASE_BUILD else ("/health", "/models", "/v1/models")


class Request:
    """`on_progress` is called after each step that it takes part in, and at its end."""

    def __init__(self, prompt, question, limit, *, endless, uses_cache, on_progress, is_streamed):
        self.prompt, self.question, self.limit, self.endless = prompt, question, limit, endless
        self.uses_cache, self.on_progress, self.is_streamed = uses_cache, on_progress, is_streamed
        self.script = list  # gives the answer's tokens, once it has a slot
        self.task, self.cached, self.prompt_done = 0, 0, 0
        self.said, self.finish, self.is_cancelled, self.has_nan = [], None, False, False
        self.prompt_seconds = self.answer_seconds = 0.0
        self.submitted, self.launched, self.ended = scheduler.now, math.inf, math.inf

    @property
    def is_reading(self):
        return self.prompt_done < len(self.prompt)

    def timings(self, *, counts_the_first):
        read, said = len(self.prompt) - self.cached, len(self.said)
        return {
            "cache_n": self.cached,
            "prompt_n": read,
            "prompt_ms": 1000 * self.prompt_seconds,
            "prompt_per_second": read / self.prompt_seconds,
            "predicted_n": said,
            "predicted_ms": 1000 * self.answer_seconds,
            "predicted_per_second": (said - (not counts_the_first)) / self.answer_seconds,
        }


class Slot:
    def __init__(self, number):
        self.number, self.request, self.last, self.cache = number, None, None, ()
        self.to_say = deque()


class Engine:
    def __init__(self, process, model, options):
        self.is_release = process.api.build >= RELEASE_BUILD
        self.process, self.model = process, model
        self.context = int(options.get("-c", 0)) or 32768
        count = int(options.get("-np", 0))
        self.slots = [Slot(number) for number in range(count or AUTO_SLOTS)]
        self.slot_context = self.context // (count or 1)
        self.batch, self.threads = int(options.get("-b", 2048)), int(options.get("-t", 6))
        self.sleeps_after = int(options.get("--sleep-idle-seconds", 0)) or None
        self.saves_prompts = options.get("--cache-ram") != "0" and not model.is_hybrid
        self.caches_prompts = "--no-cache-prompt" not in options
        self.drafts = False
        self.has_projector = "--mmproj" in options
        self.queue, self.saved_prompts, self.counters = deque(), [], Counter()
        self.is_asleep, self.changed = False, Signal()
        self.last_result = 0  # when it last sent something to a client
        self.requests, self.first_garbage = [], None  # all that it has got, and a time
        self._tasks, self._looks = itertools.count(1), []
        # Its faults.
        self.answers_garbage, self.is_wedged, self.slowness = model.has_nan, False, 1
        self.cores_while_wedged, self.bug = 0, ""

    @property
    def questions(self):
        return [request.question for request in self.requests]

    @property
    def is_busy(self):
        return any(slot.request for slot in self.slots)

    def load(self):
        for _ in range(10):
            scheduler.sleep(self.model.load_seconds * self.slowness / 10)
            self.process.memory += 2**26

    def submit(self, request):
        request.task = next(self._tasks)
        self.requests.append(request)
        self.queue.append(request)
        self.changed.notify()

    def refuse(self, message):
        self.log(f"E srv    send_error: task id = {next(self._tasks)}, error: {message}")

    def cancel(self, request):
        request.is_cancelled, request.ended = True, min(request.ended, scheduler.now)
        self.changed.notify()

    def between_batches(self, look):
        """Have the main loop call `look`. Like a request, that wakes a sleeping model."""
        self._looks.append(look)
        self.changed.notify()

    def log(self, text):
        self.process.stdout.write(f"0.00.000.000 {text}\n".encode())

    def log_error(self, message):
        error = json.dumps({"error": {"code": 500, "message": message}}, separators=",:")
        self.log(f"W srv    operator(): got exception: {error}")

    def leave_the_card(self):
        self.process.open_devices, self.process.vram_mib = (), 0

    def serve(self):
        while True:
            while self.is_wedged:
                self.process.compute(self.cores_while_wedged)
                self.changed.wait()
            self._take_tasks()
            working = [slot for slot in self.slots if slot.request]
            self.process.compute(self.threads if working else 0)
            if not working:
                self._idle()
            elif any(slot.request.is_reading for slot in working):
                self._read_a_batch(working)
            else:
                self._generate(working)

    def _idle(self):
        if not self.changed.wait(self.sleeps_after):
            print("0.00.000.000 I srv  handle_sleep: server is entering sleeping state")
            self.is_asleep = True
            self.changed.wait()
            print("0.00.000.000 I srv  handle_sleep: server is exiting sleeping state")
            scheduler.sleep(self.model.load_seconds)
            self.is_asleep = False

    def _take_tasks(self):
        for slot in self.slots:
            if slot.request and slot.request.is_cancelled:
                print(
                    f"0.00.000.000 W srv          stop: cancel task, id_task = {slot.request.task}"
                )
                self.counters["tokens_predicted_total"] += len(slot.request.said) * self.is_release
                self._release(slot)
        self.queue = deque(request for request in self.queue if not request.is_cancelled)
        while self.queue and (free := [slot for slot in self.slots if not slot.request]):
            request = self.queue.popleft()
            self._launch(_choose(free, request), request)
        looks, self._looks = self._looks, []
        for look in looks:
            look()

    def _launch(self, slot, request):
        shared = _shared(slot.cache, request.prompt)
        if shared > 0.1 * len(request.prompt):
            seen, kept = shared / len(request.prompt), shared / len(slot.cache)
            shares = f"sim_best = {seen:.3f} (> 0.100 thold), f_keep = {kept:.3f}"
            self.log(
                f"I slot get_availabl: id  0 | task -1 | selected slot by LCP similarity, {shares}"
            )
        if self.saves_prompts:
            self.saved_prompts = [*self.saved_prompts[-8:], slot.cache]
        known = max(_shared(it, request.prompt) for it in (slot.cache, *self.saved_prompts))
        request.cached = (
            min(known, len(request.prompt) - 1) if bugs.uses_cache(self, request) else 0
        )
        request.prompt_done, request.launched = request.cached, scheduler.now
        slot.request = slot.last = request
        self._log(slot, "launch_slot_", "processing task, is_child = 0")
        slot.answer = iter(request.script())
        slot.to_say.clear()
        if len(request.prompt) > self.model.longest_sound_prompt:
            slot.answer = self.model.answer("", endless=True)

    def _read_a_batch(self, working):
        """Nothing interrupts a batch. Each answer that is under way gains one token from it."""
        room, seconds, shares = self.batch, 0, {}
        for request in (slot.request for slot in working if slot.request.is_reading):
            count = shares[request] = min(room, len(request.prompt) - request.prompt_done)
            depth = request.prompt_done + count / 2
            seconds += count * (1 + depth / self.model.half_speed_depth) / self.model.prompt_speed
            room -= count
        seconds *= self._drag(working)
        scheduler.sleep(seconds)
        self.counters["n_decode_total"] += 1
        for slot in working:
            if (request := slot.request) in shares:
                request.prompt_done += shares[request]
                request.prompt_seconds += seconds
                self._record_prompt(slot)
            else:
                self._say(slot, 1, seconds)

    def _record_prompt(self, slot):
        request = slot.request
        if len(request.prompt) > self.batch:
            self._log(slot, "print_timing", f"prompt processing, n_tokens = {request.prompt_done}")
        if not request.is_reading and self.model.kind != "chat":  # 9222 counts only its batches
            self.counters["prompt_tokens_total"] += len(request.prompt) * self.is_release
            request.finish, request.has_nan = "stop", self.answers_garbage
            self.first_garbage = self.first_garbage or (self.answers_garbage and scheduler.now)
            self._release(slot)
        elif not request.is_reading:
            self.counters["prompt_tokens_total"] += len(request.prompt) - request.cached
            self.counters["prompt_seconds_total"] += request.prompt_seconds
        request.on_progress()

    def _generate(self, working):
        """Many steps at once, until an answer ends or someone wants the loop's attention."""
        step = self._drag(working) * len(working) ** 0.7 / self.model.speed
        most = min(self._tokens_left(slot) for slot in working)
        if any(slot.request.is_streamed for slot in working):
            is_starting = any(not slot.request.said for slot in working)
            most = 1 if is_starting else min(most, math.ceil(1 / step))
        started = scheduler.now
        self.changed.wait(most * step)
        steps = min(most, int((scheduler.now - started) / step + 1e-6) + 1)
        scheduler.sleep(started + steps * step - scheduler.now)
        self.counters["n_decode_total"] += steps
        for slot in working:
            self._say(slot, steps, steps * step)

    def _drag(self, working):
        """How many times slower than usual it computes."""
        machine = self.process.machine
        others = sum(it.cores_busy for it in machine.processes.values() if it is not self.process)
        is_crowded = others + self.threads > machine.cores or machine.card.others_load > 50
        slowness = self.slowness * bugs.slowness(self, working[0].request)
        return slowness * (5 if is_crowded and others + machine.card.others_load else 1)

    def _tokens_left(self, slot):
        request = slot.request
        room = self.slot_context - len(request.prompt)
        left = min(room, request.limit if request.limit > 0 else room) - len(request.said)
        if self.answers_garbage:
            return left
        slot.to_say += itertools.islice(slot.answer, max(left + 1 - len(slot.to_say), 0))
        return max(min(left, len(slot.to_say)), 1)

    def _say(self, slot, count, seconds):
        request = slot.request
        count = min(count, self._tokens_left(slot))
        request.has_nan |= self.answers_garbage
        self.first_garbage = self.first_garbage or (self.answers_garbage and scheduler.now)
        request.answer_seconds += seconds
        for _ in range(count):
            request.said.append(("?", False) if self.answers_garbage else slot.to_say.popleft())
        is_full = len(request.prompt) + len(request.said) >= self.slot_context
        if is_full or len(request.said) == request.limit:
            request.finish = "length"
        elif not slot.to_say and not self.answers_garbage:
            request.finish = "stop"
        if request.finish:
            self.counters["tokens_predicted_total"] += len(request.said)
            timing = f"{1000 * request.answer_seconds:.2f} ms / {len(request.said)} tokens"
            read = f"{1000 * request.prompt_seconds:.2f} ms / {len(request.prompt) - request.cached} tokens"
            self._log(
                slot,
                "print_timing",
                f"\nprompt eval time = {read}\n       eval time = {timing} (tokens per second)",
            )
            self._release(slot, is_full)
        request.on_progress()

    def _release(self, slot, is_full=False):
        request = slot.request
        slot.cache = request.prompt[: request.prompt_done]
        held = request.prompt_done + max(len(request.said) - 1, 0)
        self._log(
            slot, "release", f"stop processing: n_tokens = {held}, truncated = {int(is_full)}"
        )
        slot.request, request.ended = None, min(request.ended, scheduler.now)

    def _log(self, slot, function, text):
        print(
            f"0.00.000.000 I slot {function:>12}: id {slot.number:2} | task {slot.request.task} | {text}"
        )


def _choose(slots, request):
    """The slot whose last prompt is most like it, or else the one that has been unused longest."""
    alike = max(slots, key=lambda slot: _shared(slot.cache, request.prompt))
    if _shared(alike.cache, request.prompt) > 0.1 * len(request.prompt):
        return alike
    return min(slots, key=lambda slot: slot.last.task if slot.last else 0)


def _shared(one, other):
    if one == other:  # the usual case, and much faster
        return len(one)
    return len(commonprefix([one, other]))  # noqa: RUF071 (these are lists of tokens)
