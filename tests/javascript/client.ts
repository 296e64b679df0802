// The recipe of docs/guides/clients.md. The test makes build/streamrep.d.ts from the service's schema.
import createClient from "openapi-fetch";
import type { paths } from "./build/streamrep.js";

declare const process: { argv: string[] };
const [baseUrl, key] = process.argv.slice(2);
const shop = createClient<paths>({ baseUrl, headers: { Authorization: `Bearer ${key}` } });

const { data, error } = await shop.POST("/v1/recommend", {
  body: { user: "ana", k: 3, placement: "home", where: { price: { max: 10 } } },
});
if (error) throw new Error(error.message);
await shop.POST("/v1/reward", { body: { id: data.decisions[0].id, reward: "click" } });

// @ts-expect-error: the schema knows the strategies
const refused = await shop.POST("/v1/recommend", { body: { user: "ana", strategy: "best" } });
console.log(JSON.stringify({ items: data.decisions.map((place) => place.item), refusal: refused.error?.message }));
