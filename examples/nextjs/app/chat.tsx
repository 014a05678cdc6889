"use client";

import { useChat } from "@ai-sdk/react";
import { useState } from "react";
import type { ChatMessage } from "./api/chat/route";

export function Chat() {
  const { messages, sendMessage, status, error } = useChat<ChatMessage>();
  const [question, setQuestion] = useState("");

  return (
    <main>
      <h1>Help desk</h1>
      {messages.map((message) => (
        <article key={message.id} className={message.role}>
          <p>{message.parts.map((part) => (part.type === "text" ? part.text : ""))}</p>
          {message.role === "assistant" && <feedback-buttons token={message.metadata?.feedbackToken} />}
        </article>
      ))}
      {error && <p role="alert">There was no answer. The app’s log says why.</p>}
      <form
        onSubmit={(event) => {
          event.preventDefault();
          sendMessage({ text: question });
          setQuestion("");
        }}
      >
        <input
          aria-label="Question"
          placeholder="Ask anything"
          required
          value={question}
          onChange={(event) => setQuestion(event.target.value)}
        />
        <button disabled={status === "submitted" || status === "streaming"}>Ask</button>
      </form>
    </main>
  );
}
