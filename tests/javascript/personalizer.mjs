// Personalizer's loop through Microsoft's JavaScript client. Arguments: the service's address and its key.
import personalizer from "@azure-rest/ai-personalizer";

const [address, key] = process.argv.slice(2);
const client = (personalizer.default ?? personalizer)(address, { key }, { allowInsecureConnection: true });
const actions = [
  { id: "pasta", features: [{ taste: "salty" }, { grams: [400, 300, 450] }] },
  { id: "juice", features: [{ taste: "sweet" }, { grams: [200] }] },
];
const rank = (more) => client.path("/rank").post({ body: { actions, contextFeatures: [{ time: "day" }], ...more } });
const reward = (event) => client.path("/events/{eventId}/reward", event).post({ body: { value: 1 } });

const first = await rank({});
const replies = [first, await reward(first.body.eventId), await rank({ eventId: "later", deferActivation: true })];
replies.push(await client.path("/events/{eventId}/activate", "later").post(), await reward("later"));
const refusal = (await rank({ actions: [] })).body.error.code;
console.log(JSON.stringify({ statuses: replies.map((reply) => reply.status), ranked: first.body.ranking.length, refusal }));
