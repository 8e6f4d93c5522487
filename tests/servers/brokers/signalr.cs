using Microsoft.AspNetCore.SignalR;

var builder = WebApplication.CreateBuilder(args);
builder.Logging.SetMinimumLevel(LogLevel.Warning);
builder.Services.AddSignalR(options =>
{
    options.KeepAliveInterval = TimeSpan.FromMilliseconds(500);
    options.ClientTimeoutInterval = TimeSpan.FromSeconds(3);
    options.EnableDetailedErrors = true;
});
var app = builder.Build();
app.Use(async (context, next) =>
{
    if (context.Request.Headers.Authorization != "Bearer wrong")
    {
        await next(context);
        return;
    }
    context.Response.StatusCode = 401;
    await context.Response.WriteAsync("bad token");
});
// Sends the client on with another token, as an application in front of Azure's service does.
app.MapPost("/front/negotiate", (HttpRequest request) =>
    new { url = $"http://{request.Host}/chat", accessToken = "handed" });
app.MapHub<Chat>("/chat");
app.Run();

class Chat : Hub
{
    public Task Join(string room) => Groups.AddToGroupAsync(Context.ConnectionId, Open(room));

    public Task Say(string room, string text) => Clients.OthersInGroup(Open(room)).SendAsync("said", new { text });

    public object Who() => new { login = Context.GetHttpContext().Request.Headers.Authorization.ToString() };

    static string Open(string room) => room == "secret" ? throw new HubException("not your room") : room;
}
