import re


def examples(page):
    """The code of a page. Blocks marked `py` are left out: they need a cluster or someone's files."""
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M))
