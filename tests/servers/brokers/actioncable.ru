require 'logger'
require 'rails'
require 'action_controller/railtie'
require 'action_cable/engine'

class Login < ActionCable::Connection::Base
  def connect
    reject_unauthorized_connection if request.params[:token] == 'wrong'
  end
end

class App < Rails::Application
  config.eager_load = false
  config.secret_key_base = 'test'
  config.logger = Logger.new($stdout, level: :warn)
end
App.initialize!
ActionCable.server.config.cable = { 'adapter' => 'inline' }
ActionCable.server.config.connection_class = -> { Login }
# With more workers, Action Cable itself reorders messages.
ActionCable.server.config.worker_pool_size = 1

class ChatChannel < ActionCable::Channel::Base
  def subscribed
    params[:room] == 'secret' ? reject : stream_from(params[:room])
  end

  def speak(data)
    ActionCable.server.broadcast(params[:room], { text: data['text'] })
  end

  def stall
    sleep 0.1
  end

  def tell(data)
    ActionCable.server.broadcast(data['room'], { text: data['text'] })
  end

  def leave
    connection.close(reason: 'maintenance')
  end
end

run App
