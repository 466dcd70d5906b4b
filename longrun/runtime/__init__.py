"""Time, threads and event loops: what lets one `async def` serve asyncio, trio and threads."""
