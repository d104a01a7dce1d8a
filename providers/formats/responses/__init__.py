"""OpenAI's Responses API. Only a client that speaks it is passed on in it, so nothing is translated into it."""
