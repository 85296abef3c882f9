# Built-in rubrics that ask about one attribute: FAMILY-ATTRIBUTE, and FAMILY-ATTRIBUTE-pair.
# Each is its family's frame with the attribute's words in place of the mark.
# Recorded runs and cached verdicts depend on this wording: add a rubric rather than edit one.

summeval:
  scale: 1-5
  single: "Rate a summary from 1 (very poor) to 5 (excellent) on one thing: how far it @.\n\nArticle:\n{context}\n\nSummary: {response}\n\nScore from 1 to 5:"
  pair: "Article:\n{context}\n\nSummary A: {response_a}\n\nSummary B: {response_b}\n\nA good summary @. Which is better in that way, A or B? Give the letter alone."
  attributes:
    overall: is faithful to the article, covers its main points and reads well
    coherence: is well ordered and hangs together
    fluency: is written in correct, easy sentences
    consistency: states only what the article supports

topicalchat:
  scale: 1-5
  single: "Rate the next reply in a conversation from 1 (very poor) to 5 (excellent) on one thing: how far it @.\n\nConversation:\n{context}\n\nReply: {response}\n\nScore from 1 to 5:"
  pair: "Conversation:\n{context}\n\nReply A: {response_a}\n\nReply B: {response_b}\n\nA good reply @. Which is better in that way, A or B? Give the letter alone."
  attributes:
    overall: is natural, follows on and is interesting
    coherence: can be understood
    continuity: follows on from what was said
    engagingness: is interesting

# For TopicalChat on a slow machine: the loader supplies the column.
last-turn:
  scale: yes-no
  single: "Message: {last_turn}\n\nReply: {response}\n\nDoes the reply @? Yes or no?"
  pair: "Message: {last_turn}\n\nReply A: {response_a}\n\nReply B: {response_b}\n\nWhich reply does more to @, A or B?"
  attributes:
    overall: make good conversation
    coherence: make sense
    continuity: follow on from the message
    engagingness: say something interesting

# The input that UniEval's summary model was trained on (Zhong et al., 2022).
unieval:
  scale: yes-no
  single: "question: @"
  attributes:
    coherence: "Is this a coherent summary to the document? </s> summary: {response} </s> document: {context}"
    consistency: "Is this claim consistent with the document? </s> claim: {response} </s> document: {context}"
    fluency: "Is this a fluent paragraph? </s> paragraph: {response}"
