"""Estimate tokens. Each model has its own tokenizer, so no one table would be exact."""


def count_tokens(text: str) -> int:
    """Estimate a text's tokens at one for each four bytes of UTF-8.

    That is four letters of English, or about 1.3 Chinese characters.
    """
    return len(text.encode(errors="replace")) // 4 + 1
