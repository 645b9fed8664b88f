"""A model's address at Hugging Face, as a browser shows it, in the form that a profile uses. Pure."""

import re
from urllib.parse import parse_qs, unquote, urlsplit

_SITE = re.compile(r"(?:https?://)?(?:www\.)?(?:huggingface|hf)\.co/", re.IGNORECASE)


def as_model(text: str) -> str:
    """Return `owner/repository`, or `hf:` and a file's path. Text that is no address is returned as it is."""
    if not (site := _SITE.match(text)):
        if "://" in text:
            raise ValueError("only an address at huggingface.co can name a model")
        return text
    address = urlsplit("/" + text[site.end() :])
    match unquote(address.path).strip("/").split("/"):
        case [owner, name] | [owner, name, "tree", "main", *_]:
            file = parse_qs(address.query).get("show_file_info")
            return f"hf:{owner}/{name}/{file[0]}" if file else f"{owner}/{name}"
        case [owner, name, "blob" | "resolve", "main", *path] if path:
            return "/".join([f"hf:{owner}", name, *path])
    raise ValueError("it is not the address of a model, or of a file on its branch main")
