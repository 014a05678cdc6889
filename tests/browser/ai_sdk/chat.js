// Asks one question through Chat, the class behind useChat, and prints each state of the answer.
import { Chat } from "@ai-sdk/react";
import { DefaultChatTransport } from "ai";

const chat = new Chat({ transport: new DefaultChatTransport({ api: process.argv[2] }) });
const states = [];
chat["~registerMessagesCallback"](() => {
  if (chat.lastMessage.role === "assistant") states.push(structuredClone(chat.lastMessage));
});
await chat.sendMessage({ text: "Where is my parcel?" });
if (chat.error) throw chat.error;
console.log(JSON.stringify(states));
