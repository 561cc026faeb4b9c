"""The probes that `check` and `fuzz` run, in order."""

from mcproof.explore.fuzz.technique import fuzzing
from mcproof.explore.reads.technique import reads_and_refusals
from mcproof.explore.relations.technique import argument_order
from mcproof.explore.state.technique import state_as_found, state_with_writes
from mcproof.explore.upstream.technique import upstream_requests
from mcproof.model.results import Shard
from mcproof.probes import (
    apps,
    capabilities,
    catalog,
    concurrency,
    exits,
    http_clients,
    http_guards,
    http_headers,
    http_replies,
    leaks,
    lifecycle,
    prompts_and_resources,
    request_state,
    requests,
    tasks,
    tools,
)
from mcproof.probes.auth import protection
from mcproof.probes.base import Probe
from mcproof.probes.lint import descriptions, tool_definitions

HTTP_PROBES = (
    http_guards.foreign_origin,
    http_guards.foreign_host,
    http_guards.plain_text,
    http_guards.sign_in,
    http_replies.get_stream,
    http_replies.stream_ends,
    http_replies.posted_answers,
    http_replies.old_transport,
    http_headers.missing_session,
    http_headers.wrong_version_header,
    http_headers.absent_version_header,
    http_headers.session_life,
    http_headers.method_header,
    http_headers.header_name_case,
    http_headers.name_header,
    http_headers.param_headers,
    http_headers.unknown_version,
    http_headers.no_version_header,
    http_headers.older_traffic,
    http_headers.missing_meta_field,
    http_headers.unknown_method_status,
    http_headers.raw_name_header,
    http_replies.malformed_notification,
)


#: The first probe fills the catalog that the others read.
PROBES = (
    catalog.listings,
    tool_definitions,
    descriptions,
    lifecycle.ping,
    lifecycle.discovery,
    lifecycle.client_identity,
    lifecycle.unknown_meta_key,
    catalog.order_of_tools,
    catalog.advertised_features,
    prompts_and_resources.completions,
    catalog.pages,
    prompts_and_resources.listed_resources,
    prompts_and_resources.missing_resource,
    prompts_and_resources.listed_prompts,
    prompts_and_resources.unknown_prompt,
    tools.unknown_tool,
    tools.each_tool,
    catalog.steady_listings,
    protection,
    state_with_writes,
    http_clients.clients_with_the_same_ids,
    concurrency.overlapping_calls,
    exits.own_process,
    argument_order,
    requests.id_forms,
    *HTTP_PROBES,
    catalog.undeclared_listings,
    catalog.invalid_cursors,
    tasks.unknown_task,
    state_as_found,
    upstream_requests,
    reads_and_refusals,
    # Before fuzzing, whose calls could leak until the server runs out.
    leaks.resource_leaks,
    fuzzing,
    # After fuzzing, which is the likeliest to have made the server ask for input.
    capabilities.calls_without_capabilities,
    # After fuzzing: on stdio, once one call has asked for logs, unrequested logs cannot be recognised.
    tools.calls_with_logs,
    prompts_and_resources.subscription,
    tasks.tool_as_a_task,
    tasks.tool_with_the_task_extension,
    tasks.unknown_extension_task,
    requests.unknown_method,
    requests.unknown_notification,
    requests.invalid_params,
    prompts_and_resources.malformed_uri,
    prompts_and_resources.mistyped_prompt_arguments,
    prompts_and_resources.undeclared_completions,
    prompts_and_resources.malformed_completions,
    tools.invalid_log_level,
    tasks.undeclared_task,
    tasks.old_tasks,
    request_state.altered_request_state,
    lifecycle.missing_meta,
    requests.invalid_requests,
    requests.batch,
    concurrency.pointless_cancellations,
    concurrency.cancellation_in_flight,
    requests.garbage,
    http_clients.bad_neighbour,
    requests.split_character,
    requests.large_message,
    apps.app_resources,
    # From here on, each probe ends a stdio process or starts one, in an order that needs the fewest starts.
    exits.end_of_stdin,
    apps.apps_on_a_new_process,
    exits.first_signal,
    lifecycle.negotiation,
    # It runs after both protocol generations: a server behind a URL is not started again after it.
    exits.signals,
)

FUZZING = (catalog.listings, tools.each_tool, fuzzing)


def share_of(probes: list[Probe], shard: Shard) -> list[Probe]:
    """Select a shard's probes. A probe shares the shard of the one it needs; fuzzing is in all, split by tool."""

    def root(probe: Probe) -> Probe:
        return root(probe.needs[0]) if probe.needs else probe

    return [probe for probe in probes if probe in (catalog.listings, fuzzing) or shard.has(root(probe).name)]
