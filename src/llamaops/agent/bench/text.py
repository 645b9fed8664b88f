"""Natural text of any length. An opening of its own keeps a prompt out of any cache. Pure."""

import random
from collections.abc import Iterator

# Made-up prose, since tokens of random words would be routed to experts unlike a real prompt's.
_WHO = (
    "the miller", "a young surveyor", "the harbour master", "an old shepherd", "the schoolteacher",
    "a travelling doctor", "the baker's daughter", "two carpenters", "the ferryman", "a wool merchant",
    "the keeper of the lighthouse", "a band of musicians", "the magistrate", "the blacksmith",
)  # fmt: skip
_DID = (
    "repaired the bridge that the flood had carried away", "counted {n} sacks of barley into the barn",
    "wrote to the council about the state of the roads", "planted {n} apple trees behind the church",
    "found a sealed letter under the floor of the inn", "walked {n} miles to the nearest market",
    "drew a new map of the marshes", "opened a workshop beside the river",
    "bought {n} yards of blue cloth from a passing ship", "taught the children to read the stars",
    "argued for an hour over the price of salt", "dug a well in the upper field",
    "rescued a horse from the frozen pond", "borrowed {n} books and returned only half of them",
)  # fmt: skip
_WHEN = (
    "Early that spring", "On the morning of the fair", "After {n} days of rain", "Late in the autumn",
    "Before the first snow", "During the long drought", "The following week", "At harvest time",
    "When the fog had lifted", "On the eve of the election", "In the middle of the night",
)  # fmt: skip
_WHY = (
    "although nobody had asked for it", "because the old arrangement no longer worked",
    "while the rest of the town was asleep", "and the neighbours talked of little else",
    "which turned out to be a wise decision", "even though money was short that year",
    "as had been the custom for {n} years", "in the hope of better times",
    "but the matter was not settled until much later", "to the surprise of everyone who knew them",
)  # fmt: skip
_TOPICS = (
    "how bread is made", "why the seasons change", "the history of the printing press",
    "how rivers shape the land", "the life of a honeybee", "how railways changed cities",
)  # fmt: skip
_CODE_WORDS = ("marigold", "porcupine", "saxophone", "tangerine")


def filler(seed: int, characters: int) -> str:
    sentences, length = [], 0
    for sentence in _sentences(random.Random(seed)):
        if (length := length + len(sentence)) > characters:
            break
        sentences.append(sentence)
    return "".join(sentences)


def prompt(opening: int, seed: int, characters: int = 0) -> str:
    """Asks for more than any case's limit, since `ignore_eos` can ruin a loaded model."""
    topic = _TOPICS[seed % len(_TOPICS)]
    if story := filler(seed, characters):
        return f"Chronicle {opening}. {story}\n\nNow write a long, detailed essay on {topic}."
    return f"Assignment {opening}. Write a long, detailed essay on {topic}, in twelve sections."


def code_word(seed: int) -> str:
    return _CODE_WORDS[seed % len(_CODE_WORDS)]


def prompt_with_code_word(seed: int, characters: int) -> str:
    """Hide a code word near the start, and ask for it and then for enough text to time."""
    opening = filler(seed, characters // 10)
    secret = f"The secret code word is {code_word(seed)}. Remember it."
    story = filler(seed + 1, characters - len(opening))
    question = "What is the secret code word? Name it, and then retell the story at length."
    return f"{opening}\n\n{secret}\n\n{story}\n\n{question}"


def _sentences(chance: random.Random) -> Iterator[str]:
    while True:
        when, who, did, why = (chance.choice(words) for words in (_WHEN, _WHO, _DID, _WHY))
        pieces = (piece.format(n=chance.randint(3, 99)) for piece in (when, did, why))
        yield "{}, {who} {}, {}.".format(*pieces, who=who) + chance.choice([" "] * 4 + ["\n\n"])
