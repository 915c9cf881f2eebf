"""Estimate tokens. Each model has its own tokenizer, so no one table would be exact."""


def count_tokens(text: str) -> int:
    """Four bytes of UTF-8 count as a token: four letters of English, or about 1.3 Chinese characters."""
    return len(text.encode(errors="replace")) // 4 + 1
