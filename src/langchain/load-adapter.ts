import { toJsonSchema } from "@langchain/core/utils/json_schema";
import { loaded } from "./adapter.js";
import { withDatabaseStores } from "./hooks/database-stores.js";
import { installHooks, isInstalled } from "./hooks/install.js";

loaded.adapter = { installHooks, isInstalled, around: withDatabaseStores, toJsonSchema };
