import type { MessageInitShape } from "@bufbuild/protobuf";
import type { ListedDecision, ListedSession, ListQuery, Page } from "../../engine/listing.js";
import { EngineError } from "../../errors.js";
import type {
  DecisionPage,
  DecisionPageSchema,
  ListQuery as WireQuery,
  SessionPage,
} from "../generated/forebear/v1/engine_pb.js";
import { withoutUnset } from "./graph.js";

export function fromQuery(query: WireQuery): ListQuery {
  const { sessionId, decisionId, tool, verdict, waiting, since, until, limit, after } = query;
  if (verdict !== undefined && verdict !== "allow" && verdict !== "deny" && verdict !== "ask")
    throw new EngineError("invalid_options", "verdict must be allow, deny or ask.");
  return { sessionId, decisionId, tool, verdict, waiting, since, until, limit, after };
}

export function fromSessionPage({ items, next }: SessionPage): Page<ListedSession> {
  const sessions = items.map(({ tenant, id, writtenAt, decisions, denials, waiting }) => {
    return { tenant, id, writtenAt, decisions, denials, waiting };
  });
  return withoutUnset({ items: sessions, next });
}

export function toDecisionPage({
  items,
  next,
}: Page<ListedDecision>): MessageInitShape<typeof DecisionPageSchema> {
  return { itemsJson: items.map((item) => JSON.stringify(item)), next };
}

export function fromDecisionPage({ itemsJson, next }: DecisionPage): Page<ListedDecision> {
  return withoutUnset({ items: itemsJson.map((json) => JSON.parse(json) as ListedDecision), next });
}
