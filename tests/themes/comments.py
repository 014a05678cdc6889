"""Invented comments on an assistant's answers, model-labelled by subject."""


def _each(text):
    return [" ".join(comment.split()) for comment in text.split("|")]


SUBJECTS = {
    "slow": _each("""Way too slow. | The answer took forever to load | I waited a full minute for the reply |
        Why is it so slow today? | Response time is terrible | slow | It takes ages to respond | Very slow responses |
        The bot is slow to answer | Took too long to get a reply | So laggy and slow | Replies should be faster"""),
    "wordy": _each("""Too long, just give me the answer | The answer is far too wordy | Too verbose |
        Please be more concise | A wall of text for a simple question | Keep the answers shorter |
        It rambles on, I wanted a short answer | Too much text | Way too wordy and repetitive |
        I wanted a brief summary, not an essay | Be brief, this is too verbose | The answer could be half as long"""),
    "links": _each("""The link is broken | That URL gives a 404 | Dead link | The link goes to a page that is gone |
        None of the links work | Link leads to page not found | It gave me a broken link to the docs |
        The URL it cited is dead | Clicking the link shows an error | Broken links again | Links don't open |
        The help article link is invalid"""),
    "human": _each("""I want to talk to a human | Let me speak to a real person | Connect me to an agent |
        How do I reach a human? | Get me a live agent please | I need a person, not a bot |
        Transfer me to a human agent |
        Can I talk to someone real? | human please | It won't let me speak with a support agent |
        Stop the bot and give me a real person | I asked for a human three times"""),
    "code": _each("""The code doesn't compile | This code throws a syntax error | The snippet crashes when I run it |
        Code example has a bug | The Python code raises an exception | The generated code does not run |
        Your code sample fails with an error | buggy code | The script it wrote fails on line 3 |
        The code gives a type error | Sample code is broken | I ran the code and got errors"""),
    "refund": _each("""It got the refund policy wrong | I still haven't got my refund |
        Wrong information about refunds |
        Told me I can't get a refund, but I can | Where is my refund? | The refund period is 30 days, not 14 |
        I want my money back | No help with my refund request | It said refunds are store credit only |
        Refund amount was incorrect | Couldn't tell me how to get a refund | refund never arrived"""),
    "language": _each("""It answered in the wrong language | I asked in French and it replied in English |
        Why is the reply in Spanish? | Please answer in German | It keeps switching to English | Wrong language |
        The response was not in my language | It changed language halfway through | I wrote in Italian, got English |
        Reply in the language I use | Answered in Portuguese for no reason | It ignores my language setting"""),
    "login": _each("""I still can't log in | The password reset didn't work | Login keeps failing |
        Can't sign in to my account | Never got the password reset email | Locked out of my account |
        The steps to reset my password are wrong | It didn't fix my login problem | My password is not accepted |
        Unable to log in after following this | Sign-in still broken | Forgot my password and this was no help"""),
    "thanks": _each("""Thanks, very helpful! | Great answer, thank you | Perfect, thanks | That helped a lot, thanks |
        Thank you so much | Really helpful answer | thanks | Excellent, just what I needed, thank you |
        Super helpful | Awesome, thanks for the help | Very useful, thanks | Brilliant, thank you"""),
    "sources": _each("""It made up a citation | The paper it cites doesn't exist | Fake references |
        No sources given | Please cite your sources | The source doesn't say that | Invented a study that isn't real |
        The citations are fabricated | References are made up | Cited the wrong source |
        I can't find the article it quotes | Hallucinated sources"""),
}

UNRELATED = _each("""My cat walked over the keyboard | Is it going to rain on Saturday? | asdfgh |
    Happy birthday, Maria |
    The logo looks like a potato | I am on a train to Leeds | Who won the match last night? | Bananas are berries |
    My daughter starts school next week | Dark mode would be nice | Testing 1 2 3 | I prefer tea to coffee |
    The moon was huge yesterday | Do you have a job opening? | Jazz is underrated |
    Our office moved to the third floor |
    Remember to water the ferns | The printer is out of toner | I just ran a marathon | Volcanoes fascinate me |
    Parking downtown is a nightmare | Grandma's lasagne recipe uses nutmeg | Chess openings bore me |
    The election is in May | Penguins cannot fly | I need new glasses | My neighbour plays the tuba |
    Knitting calms me down | The museum closes at five | Mount Fuji is on my list | Socks keep vanishing in the wash |
    Quantum physics makes my head hurt | The dentist moved my appointment | Tulips came early this year |
    We painted the kitchen yellow | The ferry was full of cyclists | Shakespeare wrote too many kings |
    A spider lives in my mailbox | Electric guitars need amplifiers | The Romans built good roads""")
