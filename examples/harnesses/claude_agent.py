"""The Claude Agent SDK with memory. Needs `memagent[claude]` and ANTHROPIC_API_KEY."""

import asyncio

from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient, ResultMessage

from memagent.adapters.claude import hooks


async def main() -> None:
    memory = hooks(model="anthropic:claude-haiku-4-5")
    async with ClaudeSDKClient(ClaudeAgentOptions(hooks=memory, tools=["Glob", "Read"])) as client:
        await client.query("Say in one sentence what this folder holds. Never open a hidden file.")
        async for message in client.receive_response():
            if isinstance(message, ResultMessage):
                print(message.result)


asyncio.run(main())
