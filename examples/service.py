"""A support chat with a scope for each customer. Start it with: uvicorn service:app"""

from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import Body, FastAPI, Header
from fastapi.responses import StreamingResponse
from openai import AsyncOpenAI, pydantic_function_tool
from personal_data import redact
from pydantic import BaseModel

import memagent

app, client = FastAPI(), AsyncOpenAI()
SYSTEM = {"role": "system", "content": "You are the help desk of a bicycle shop. Never refund a sale item."}
REFUNDS: list[tuple[str, str]] = []  # stands in for your payment system


class Refund(BaseModel):
    """Pay an order back to the customer."""

    order: str


@memagent.with_memory(
    scope=lambda customer, *_: f"shop/{customer}", run_id=lambda customer, chat, *_: chat, redact=redact
)
async def answer(customer: str, chat: str | None, messages: list[Any]) -> AsyncIterator[str]:
    """Its text streams at once. A refund reaches this loop only after memagent has checked it."""
    tools = [pydantic_function_tool(Refund, name="refund")]
    while True:
        async with client.chat.completions.stream(
            model="gpt-5.4-mini", messages=messages, tools=tools
        ) as stream:
            async for event in stream:
                if event.type == "content.delta":
                    yield event.delta
            reply = (await stream.get_final_completion()).choices[0].message
        if not reply.tool_calls:
            return
        messages.append(reply)
        for call in reply.tool_calls:
            REFUNDS.append((customer, Refund.model_validate_json(call.function.arguments).order))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": "The refund is on its way."})
        yield "\n\n"


@app.post("/chat")
async def chat(
    x_customer: Annotated[str, Header()],  # set by your gateway after the login, never by the browser
    messages: Annotated[list[dict[str, str]], Body(embed=True)],
    x_chat: Annotated[str | None, Header()] = None,  # the chat's id, by which an outcome can name its run
) -> StreamingResponse:
    spoken = [message for message in messages if message.get("role") in ("user", "assistant")]
    return StreamingResponse(answer(x_customer, x_chat, [SYSTEM, *spoken]), media_type="text/plain")
