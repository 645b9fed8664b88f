"""Reading the command line of a simulated program."""


def split_options(args, with_value=(), *, leading=False):
    """The values of each option, and the other words.

    An option takes a value after `=`, or as the next word if it is in `with_value`. With
    `leading`, the first word that is not an option ends the options, as `--` always does.
    """
    options, words, rest = {}, [], iter(args)
    for word in rest:
        if word == "--":
            words += rest
        elif word.startswith("-"):
            name, _, value = word.partition("=")
            options.setdefault(name, []).append(next(rest) if word in with_value else value)
        else:
            words += [word, *rest] if leading else [word]
    return options, words
