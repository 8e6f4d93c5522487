"""Chat rooms on Django Channels. A room whose name starts with "forgetful" keeps no history."""

from collections import defaultdict

from channels.generic.websocket import AsyncJsonWebsocketConsumer
from channels.routing import ProtocolTypeRouter, URLRouter
from channels.security.websocket import OriginValidator
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.http import JsonResponse
from django.urls import path

LAYER = {
    "BACKEND": "channels.layers.InMemoryChannelLayer",
    "CONFIG": {"capacity": 1000},
}
settings.configure(
    ROOT_URLCONF=__name__,
    ALLOWED_HOSTS=["127.0.0.1"],
    CHANNEL_LAYERS={"default": LAYER},
)
logs = defaultdict(list)


class Chat(AsyncJsonWebsocketConsumer):
    async def receive_json(self, content):
        room = content["room"]
        if content["type"] == "join":
            self.groups.append(room)
            await self.channel_layer.group_add(room, self.channel_name)
            await self.send_json({"type": "joined"})
        elif content["type"] == "leave":
            await self.channel_layer.group_discard(room, self.channel_name)
            await self.send_json({"type": "left"})
        else:
            message = {"type": "message", "text": content["text"]}
            if not room.startswith("forgetful"):
                logs[room].append(message)
            await self.channel_layer.group_send(room, message)

    async def message(self, message):
        await self.send_json(message)


async def history(request, room):
    return JsonResponse({"newest_first": logs[room][:-201:-1]})


urlpatterns = [path("rooms/<room>/messages", history)]
sockets = URLRouter([path("chat", Chat.as_asgi())])
application = ProtocolTypeRouter(
    {
        "http": get_asgi_application(),
        "websocket": OriginValidator(sockets, ["127.0.0.1"]),
    }
)
