"""/v1/completions."""

from providers.formats.chat import CHAT, fitting, reply
from providers.formats.endpoint import ClientRequest, Endpoint, Plan, Upstream, compatible_draft, json_call


class CompletionsEndpoint(Endpoint):
    history_field = "prompt"
    is_sideline = True

    def plan(self, request: ClientRequest, upstream: Upstream) -> Plan:
        draft = compatible_draft(request, upstream.destination, self.operation)
        if request.stream:
            fitting.ask_for_usage(draft)
        fitting.fit_fields(draft)
        call = json_call(draft, self.operation)
        return Plan(call=call, draft=draft, inspect=lambda got: reply.inspect(got.body), reader=CHAT.reader)
